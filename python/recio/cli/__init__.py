"""The `recio` and `im2rec` commands."""
