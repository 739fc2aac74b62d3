"""From deformation to diagnosis: a healthy/diseased classifier on pairs of scans."""
