"""Chained HotStuff (Yin, Malkhi, Reiter, Gueta and Abraham, 2019). It does no I/O."""
