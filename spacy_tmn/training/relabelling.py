"""Renaming, merging and retiring the labels of a model that training goes on from."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import torch

from ..evaluation.renaming import Renaming
from ..nn.inference import TorchNetwork, torch_network
from ..nn.network import TopicMemoryNetwork
from ..runtime.decisions import Calibration
from ..runtime.labels import match_labels
from ..runtime.model import Model
from .dataset import Dataset
from .settings import Recipe

_BY_LABEL = ("parents", "label_names", "label_shares", "recall", "label_precision")
"""The settings that are dicts with labels as their keys."""


def change_labels(data: Dataset, settings: Recipe) -> tuple[Dataset, Recipe]:
    """Apply `rename` and `drop_labels` to the saved model and the rows, and retire unused labels.

    In the settings that it returns, those two say what became of the saved model's labels.
    """
    start = settings.start
    if start is None:
        return data, settings
    asked = Renaming.parse(settings.rename, settings.drop_labels, data.labels)
    gone = set(_find_relabelled(data, settings, start)) - set(asked.names.values())
    of_model = Renaming(dict.fromkeys(gone) | dict(asked.names))
    if not of_model.names:
        return data, settings
    of_rows = of_model.for_rows(list(compress(data.labels, np.nansum(data.gold, 0))))
    labels = list(dict.fromkeys(of_model.apply(start.labels) + of_rows.apply(data.labels)))
    changed = {old: of_model(old) for old in start.labels if of_model(old) != old}
    by_label: Any = {name: of_rows.rekey(getattr(settings, name)) for name in _BY_LABEL}
    settings = replace(
        settings,
        **by_label,
        saved=_relabel_model(start, of_model),
        rename={old: new for old, new in changed.items() if new is not None},
        drop_labels=[old for old, new in changed.items() if new is None],
    )
    return _relabel_rows(data, of_rows, labels), settings


def _find_relabelled(data: Dataset, settings: Recipe, saved: Model) -> list[str]:
    """Find the saved labels that no row has, although most of their old rows are here.

    A model does not store which label a row had, but it knows its training texts by heart.
    """
    wanted = match_labels([*(settings.labels or ()), *(settings.label_names or ())], saved.labels)
    has_rows = np.nansum(data.gold[:, : len(saved.labels)], 0) > 0
    is_absent = ~has_rows & ~np.isin(saved.labels, list(wanted.values()))
    labelled = {data.hashes[row]: data.texts[row] for row in np.flatnonzero(data.labelled)}
    texts = list(labelled.values()) if is_absent.any() else []
    old_texts = list(compress(texts, saved.has_seen(texts)))
    if not old_texts:
        return []
    n_found = (saved.predict(old_texts).probabilities > 0.5).sum(0)
    n_trained = np.array(saved.prior) * len(saved.trained_on)
    return list(compress(saved.labels, is_absent & (n_found > n_trained / 2)))


def _relabel_rows(data: Dataset, renaming: Renaming, labels: list[str]) -> Dataset:
    """Give the rows these `labels`. One whose only label is dropped becomes unlabelled."""
    matrix = renaming.matrix(data.labels, labels)
    gold = np.nan_to_num(data.gold) @ matrix
    if data.multi_label:
        gold = np.where(~np.isnan(data.gold) @ matrix > 0, gold.clip(max=1), np.nan)
    else:
        totals = gold.sum(1, keepdims=True)
        gold /= np.where(totals > 0, totals, np.nan)
    return replace(data, labels=labels, gold=gold)


@torch.no_grad()
def _relabel_model(saved: Model, renaming: Renaming) -> Model:
    """Copy a model to go on from, with other labels. Training fits any sentence head anew."""
    old, labels = torch_network(saved), renaming.apply(saved.labels)
    matrix = renaming.matrix(saved.labels, labels)
    weights = {name: value.cpu() for name, value in old.module.state_dict().items()}
    for name in weights:
        if name.startswith(("output.", "topic_head.")):
            # A merged label gets the sum of what sets each of its parts apart from the mean.
            mean = weights[name].mean(0)
            weights[name] = mean + torch.from_numpy(matrix.T) @ (weights[name] - mean)
    module = TopicMemoryNetwork(old.spec, replace(old.module.sizes, n_labels=len(labels)))
    module.cpu().load_state_dict(weights)
    calibration = Calibration(
        temperature=saved.calibration.temperature,
        precision=saved.calibration.precision,
        recall=renaming.rekey(saved.calibration.recall),
        label_precision=renaming.rekey(saved.calibration.label_precision),
    )
    terms = saved.terms
    features = [
        replace(column, counts=(np.reshape(column.counts, (-1, len(matrix))) @ matrix).tolist())
        for column in saved.features
    ]
    return replace(
        saved,
        network=TorchNetwork(old.spec, module, saved.lexicon, saved.multi_label),
        labels=labels,
        prior=(saved.prior @ matrix).clip(max=1).tolist(),
        terms=terms and replace(terms, weights=terms.weights @ matrix, bias=terms.bias @ matrix),
        head=None,
        features=features,
        calibration=calibration,
        parents=renaming.rekey(saved.parents),
    )
