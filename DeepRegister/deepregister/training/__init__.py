"""Training: one loop for every task. `settings` and `updates` need only the standard library."""
