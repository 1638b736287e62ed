"""The systems that TMN is compared with."""
