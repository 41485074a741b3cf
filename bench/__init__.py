"""polc's benchmarks. Run them with `python -m bench`."""
