"""greedy's rigid registration, in a process of its own: prints the matrix (LPS) and the seconds.

python rigid_greedy.py FIXED MOVING THREADS OPTION...
"""

import json
import sys
import time

import numpy as np
import SimpleITK as sitk
from picsl_greedy import Greedy3D

RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])

if __name__ == "__main__":
    fixed, moving = (sitk.ReadImage(path, sitk.sitkFloat32) for path in sys.argv[1:3])
    options = f"-threads {sys.argv[3]} -V 0 -a -dof 6 -m NMI {' '.join(sys.argv[4:])}"
    greedy = Greedy3D()
    began = time.perf_counter()
    greedy.execute(f"{options} -i fixed moving -o found", fixed=fixed, moving=moving, found=None)
    seconds = time.perf_counter() - began
    print(f"\n{json.dumps([(RAS_LPS @ greedy['found'] @ RAS_LPS).tolist(), seconds])}")
