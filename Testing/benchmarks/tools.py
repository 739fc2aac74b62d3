"""Runs one tool in a process of its own: python tools.py TOOL JOBS.json

Each tool goes from two file names to its transform, which is timed, and returns a function that
converts the transform for SimpleITK, which is not. Imports are local: some peers clash.
"""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def deepregister(fixed, moving, scratch, **settings):
    from deepregister import register

    result = register(fixed, moving, device="cpu", **settings)
    if not result.succeeded:
        raise RuntimeError(result.message)
    return result.transform.to_sitk


def elastix(fixed, moving, scratch):
    """The values of SlicerElastix's default preset."""
    import itk

    fixed, moving = itk.imread(fixed, itk.F), itk.imread(moving, itk.F)
    parameters = itk.ParameterObject.New()
    for kind, iterations in (("rigid", 250), ("bspline", 500)):
        stage = parameters.GetDefaultParameterMap(kind, 4, 16.0)
        values = {
            "Registration": "MultiResolutionRegistration",
            "Metric": "AdvancedMattesMutualInformation",
            "NumberOfHistogramBins": 32,
            "NumberOfSpatialSamples": 2048,
            "MaximumNumberOfIterations": iterations,
            "AutomaticTransformInitialization": "true",
            "WriteResultImage": "false",
        }
        if kind == "bspline":
            stage["GridSpacingSchedule"] = ["8", "4", "2", "1"]
        for key, value in values.items():
            stage[key] = [str(value)]
        parameters.AddParameterMap(stage)
    method = itk.ElastixRegistrationMethod.New(fixed, moving, parameter_object=parameters)
    method.Update()

    def convert():
        found = method.GetTransformParameterObject()
        field = itk.transformix_deformation_field(moving, found, output_directory=str(scratch))
        itk.imwrite(field, str(scratch / "field.mha"))
        return _field_transform(sitk.ReadImage(scratch / "field.mha"))

    return convert


def ants(fixed, moving, scratch):
    import ants

    images = ants.image_read(fixed), ants.image_read(moving)
    found = ants.registration(*images, "SyN", outprefix=str(scratch / "ants"))
    field, affine = found["fwdtransforms"]
    return lambda: _chain(sitk.ReadTransform(affine), sitk.ReadImage(field))


def greedy(fixed, moving, scratch):
    tool, fixed, _, affine = _greedy_affine(fixed, moving)
    steps = _levels(fixed, ["100", "50", "10"])
    tool.execute(f"-i fixed moving -it affine -m NCC 2x2x2 -n {steps} -o field -V 0", field=None)
    return lambda: _chain(affine, tool["field"])


def convexadam(fixed, moving, scratch):
    """After greedy's affine, on an isotropic grid with voxels of the fixed image's volume."""
    from convexAdam.convex_adam_MIND import convex_adam_pt

    _, fixed, moving, affine = _greedy_affine(fixed, moving)
    spacing_mm = float(np.prod(fixed.GetSpacing()) ** (1 / 3))
    size = np.round(np.multiply(fixed.GetSize(), fixed.GetSpacing()) / spacing_mm).astype(int)
    place = {"outputOrigin": fixed.GetOrigin(), "outputDirection": fixed.GetDirection()}
    fixed = sitk.Resample(
        fixed,
        size.tolist(),
        outputSpacing=[spacing_mm] * 3,
        useNearestNeighborExtrapolator=True,
        **place,
    )
    voxels_zyx = convex_adam_pt(fixed, _aligned(moving, fixed, affine))
    return lambda: _chain(affine, _field_from_voxels(voxels_zyx[..., ::-1], fixed))


def fireants(fixed, moving, scratch):
    """Its greedy stage, after greedy's affine."""
    from fireants.io import BatchedImages, Image
    from fireants.registration.greedy import GreedyRegistration

    _, fixed, moving, affine = _greedy_affine(fixed, moving)
    pair = fixed, _aligned(moving, fixed, affine)
    images = [BatchedImages([Image(image, device="cpu")]) for image in pair]
    method = GreedyRegistration(
        [4, 2, 1], [100, 50, 10], *images, cc_kernel_size=5, progress_bar=False
    )
    method.optimize()

    def convert():
        normalized = method.get_warped_coordinates(*images)[0].detach().numpy()
        own = np.moveaxis(np.indices(normalized.shape[:3])[::-1], 0, -1)
        voxels = (normalized + 1) / 2 * (np.array(fixed.GetSize()) - 1) - own
        return _chain(affine, _field_from_voxels(voxels, fixed))

    return convert


def _greedy_affine(fixed, moving):
    from picsl_greedy import Greedy3D

    fixed, moving = (sitk.ReadImage(path, sitk.sitkFloat32) for path in (fixed, moving))
    tool, steps = Greedy3D(), _levels(fixed, ["100", "50", "0"])
    command = f"-i fixed moving -a -ia-image-centers -m NCC 2x2x2 -n {steps} -o affine -V 0"
    tool.execute(command, fixed=fixed, moving=moving, affine=None)
    matrix = RAS_LPS @ tool["affine"] @ RAS_LPS
    return tool, fixed, moving, sitk.AffineTransform(matrix[:3, :3].ravel(), matrix[:3, 3])


def _levels(image, steps):
    """Fewer levels on thin stacks, which greedy cannot shrink."""
    return "x".join(steps[-2:] if min(image.GetSize()) < 20 else steps)


def _aligned(moving, fixed, affine):
    return sitk.Resample(moving, fixed, affine, useNearestNeighborExtrapolator=True)


def _field_from_voxels(voxels_xyz, image):
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    field = sitk.GetImageFromArray(voxels_xyz @ axes.T, isVector=True)
    field.CopyInformation(image)
    return field


def _field_transform(field):
    return sitk.DisplacementFieldTransform(sitk.Cast(field, sitk.sitkVectorFloat64))


def _chain(affine, field):
    return sitk.CompositeTransform([affine, _field_transform(field)])


TOOLS = {
    "DeepRegister": deepregister,
    "elastix": elastix,
    "ANTs SyN": ants,
    "greedy": greedy,
    "ConvexAdam": convexadam,
    "FireANTs": fireants,
}
VARIANTS = {  # of our own
    "affine": partial(deepregister, until="affine"),
    "general": partial(deepregister, model="general", refine=False),
    "general, refined": partial(deepregister, model="general"),
}


def main():
    """A job is a fixed, a moving and an output path. The time or the error goes beside that."""
    tool = (TOOLS | VARIANTS)[sys.argv[1]]
    for fixed, moving, output in json.loads(Path(sys.argv[2]).read_text()):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                began = time.perf_counter()
                convert = tool(fixed, moving, Path(scratch))
                record = {"seconds": time.perf_counter() - began}
                sitk.WriteTransform(convert(), output)
            except Exception as error:  # a tool's failure is a result
                record = {"error": repr(error)[:300]}
        Path(output).with_suffix(".json").write_text(json.dumps(record))


if __name__ == "__main__":
    main()
