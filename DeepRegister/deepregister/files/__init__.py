"""Reading and writing. A file is read right, or refused with an `InputError` that says why."""
