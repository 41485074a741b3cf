"""polc.jit: records a PyTorch function below autograd, and runs it as one entry.

docs/jit.md describes the parts.
"""
