"""Reading and writing. A file is read right, or refused with an `InputError` that says why."""

COORDINATES = ("lps", "ras", "voxel0", "voxel1")  # of landmarks in a file that does not say
