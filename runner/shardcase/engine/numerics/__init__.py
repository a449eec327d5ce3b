"""The comparison with one device: compiles every rank, and hands `evaluate` its CPU kernels."""
