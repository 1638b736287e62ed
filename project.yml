title: "Short text classification with a Topic Memory Network"
description: >-
  Trains and evaluates `textcat_tmn`. Choose the data with `--vars.dataset`:
  sample (bundled), tagmynews, snippets, hashtags, thucnews, reuters, banking77 or clinc150.
  The public sets are downloaded, or read from the folder in SPACY_TMN_DATA.

vars:
  dataset: "sample"
  # A config file, or a shipped config's name.
  config: "configs/default.cfg"
  embeddings: "auto"
  seed: 0
  gpu_id: -1
  version: "0.1.0"
  systems: "default"

directories: ["assets", "corpus", "training", "metrics", "packages"]

workflows:
  all: [data, convert, train, evaluate, topics, report]
  benchmark: [data, convert, compare]

# Every path holds the data set's name, so no set reuses another's outputs.
# A step without `outputs` is never skipped, and so always shows its results.
commands:
  - name: data
    help: "Fetch the data set and verify its checksums"
    script:
      - "python -m spacy_tmn fetch ${vars.dataset} --data-dir assets"

  - name: convert
    help: "Split it into train, dev and test, in spaCy's format"
    script:
      - "python -m spacy_tmn convert ${vars.dataset} corpus/${vars.dataset} --data-dir assets"
    deps: ["assets"]
    outputs: ["corpus/${vars.dataset}"]

  - name: train
    help: "Train the pipeline, and calibrate it on dev"
    script:
      - >-
        python -m spacy_tmn train corpus/${vars.dataset} training/${vars.dataset}
        --config "${vars.config}" --embeddings "${vars.embeddings}"
        --seed ${vars.seed} --gpu-id ${vars.gpu_id}
    deps: ["corpus/${vars.dataset}", "configs"]
    outputs: ["training/${vars.dataset}/model-best"]

  - name: evaluate
    help: "Score it on test, and its topics against the training texts"
    script:
      - >-
        python -m spacy_tmn evaluate training/${vars.dataset}/model-best
        corpus/${vars.dataset}/test.spacy --reference corpus/${vars.dataset}/train.spacy
        --output metrics/${vars.dataset}.json
    deps: ["training/${vars.dataset}/model-best", "corpus/${vars.dataset}"]

  - name: topics
    help: "Show its topics"
    script:
      - "python -m spacy_tmn topics training/${vars.dataset}/model-best"
    deps: ["training/${vars.dataset}/model-best"]

  - name: report
    help: "Write the HTML report on test"
    script:
      - >-
        python -m spacy_tmn report training/${vars.dataset}/model-best
        corpus/${vars.dataset}/test.spacy --output metrics/${vars.dataset}.html
    deps: ["training/${vars.dataset}/model-best", "corpus/${vars.dataset}"]

  - name: package
    help: "Build a wheel of the trained pipeline, which needs spacy-tmn"
    script:
      - "python -m pip wheel --quiet --no-deps --wheel-dir packages ."  # Only in the repository.
      - >-
        python -m spacy package training/${vars.dataset}/model-best packages
        --name tmn_${vars.dataset} --version ${vars.version} --build wheel --force
    deps: ["training/${vars.dataset}/model-best"]

  - name: compare
    help: "Set TMN beside other systems on the same split; resumes where it stopped"
    script:
      - >-
        python -m spacy_tmn compare corpus/${vars.dataset} metrics/${vars.dataset}-compare
        --systems ${vars.systems} --seed ${vars.seed} --gpu-id ${vars.gpu_id}
    deps: ["corpus/${vars.dataset}"]
