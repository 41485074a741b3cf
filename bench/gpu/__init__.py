"""The GPU bundle: a folder that checks and times polc on a machine that cannot build it."""
