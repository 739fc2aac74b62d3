import shutil

import numpy as np
import pydicom
import pytest
from pydicom.dataset import FileMetaDataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, ExplicitVRLittleEndian, generate_uid
from scipy import ndimage

from deepregister.errors import InputError
from deepregister.files.images import read_image

ORIENTATION = [1, 0, 0, 0, 0.8, -0.6]  # tilted
SPACING_MM = [2.0, 1.5]  # between rows, between columns


def brightness(points_mm):
    """Linear, so that interpolation between slices is exact."""
    return 1000 + points_mm @ [2, 5, 10]


def pixels_at(height_mm):
    rows, columns = np.indices((6, 8))[..., None]
    along_row, along_column = np.reshape(ORIENTATION, (2, 3))
    return brightness(
        [0, 0, height_mm]
        + rows * SPACING_MM[0] * along_column
        + columns * SPACING_MM[1] * along_row
    )


def dataset(**tags):
    result = pydicom.Dataset()
    result.update(tags)
    return result


def write_file(path, pixels, kind=CTImageStorage, **tags):
    file = dataset(
        SOPClassUID=kind,
        SOPInstanceUID=generate_uid(),
        Rows=6,
        Columns=8,
        BitsAllocated=16,
        BitsStored=16,
        HighBit=15,
        PixelRepresentation=1,
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        PixelData=np.rint(pixels).astype("<i2").tobytes(),
    )
    file.update({"Modality": "CT"} | tags)
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file.file_meta.MediaStorageSOPClassUID = kind
    file.file_meta.MediaStorageSOPInstanceUID = file.SOPInstanceUID
    # pydicom 2 and 3 have different keywords for adding these themselves.
    file.preamble, file.file_meta.FileMetaInformationGroupLength = bytes(128), 0
    path.parent.mkdir(exist_ok=True)
    file.save_as(path)


def write_series(folder, heights_mm, series=1, slopes=None):
    for number, height_mm in enumerate(heights_mm):
        slope = slopes[number] if slopes else 1
        write_file(
            folder / f"{series}-{number * 7 % 11}",
            pixels_at(height_mm) / slope,
            SeriesInstanceUID=f"1.2.{series}",
            SeriesNumber=series,
            InstanceNumber=number + 1,
            ImagePositionPatient=[0, 0, height_mm],
            ImageOrientationPatient=ORIENTATION,
            PixelSpacing=SPACING_MM,
            RescaleSlope=slope,
            RescaleIntercept=0,
        )


def assert_placed(image):
    assert image.voxels == pytest.approx(brightness(image.grid.points_mm()), abs=1)


@pytest.mark.parametrize(
    "heights_mm", [[0, 3, 6, 9], [9, 6, 3, 0], [0, 2, 4, 5, 11, 17], [0, 3, 9, 12], [4]]
)
def test_tilted_and_uneven_slices_are_placed_where_they_were_taken(tmp_path, heights_mm):
    write_series(tmp_path, heights_mm)
    (tmp_path / "notes.txt").write_text("not DICOM")
    image = read_image(tmp_path)
    assert_placed(image)
    assert image.grid.to_world([image.grid.shape[0] - 1, 0, 0])[2] == pytest.approx(max(heights_mm))


def test_each_slice_keeps_its_own_rescale_slope(tmp_path):
    write_series(tmp_path, [0, 3, 6], slopes=[1, 0.25, 0.1])
    assert_placed(read_image(tmp_path))


def test_a_copied_file_counts_once(tmp_path):
    write_series(tmp_path, [0, 3, 6])
    shutil.copy(tmp_path / "1-0", tmp_path / "1-0 copy")
    for path in (tmp_path, tmp_path / "1-0 copy"):
        assert read_image(path).grid.shape == (3, 6, 8)


def test_a_file_picks_its_series_among_several(tmp_path):
    write_series(tmp_path, [0, 3, 6])
    write_series(tmp_path, [0, 2, 4, 6], series=2)
    with pytest.raises(InputError, match=r"2 DICOM series; pick one.*series 2, 4 slices: 2-0"):
        read_image(tmp_path)
    assert read_image(tmp_path / "2-7").grid.shape == (4, 6, 8)


def test_repeated_positions_are_frames(tmp_path):
    write_series(tmp_path, [0, 3, 0, 3])
    with pytest.raises(InputError, match="4D, with 2 frames"):
        read_image(tmp_path)
    assert_placed(read_image(tmp_path, 1))


@pytest.mark.parametrize(
    "heights_mm, cause", [([0, 3, 6, 3], "mixes acquisitions"), ([0, 3, 6, 50], "lacks slices")]
)
def test_a_series_that_is_no_volume_is_refused(tmp_path, heights_mm, cause):
    write_series(tmp_path, heights_mm)
    with pytest.raises(InputError, match=cause):
        read_image(tmp_path)


def test_an_enhanced_file_is_placed_by_its_frames(tmp_path):
    heights_mm = [10, 0, 2, 4]
    shared = dataset(
        PlaneOrientationSequence=[dataset(ImageOrientationPatient=ORIENTATION)],
        PixelMeasuresSequence=[dataset(PixelSpacing=SPACING_MM)],
    )
    write_file(
        tmp_path / "a.dcm",
        np.array([pixels_at(height) for height in heights_mm]),
        EnhancedCTImageStorage,
        NumberOfFrames=4,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[
            dataset(PlanePositionSequence=[dataset(ImagePositionPatient=[0, 0, height])])
            for height in heights_mm
        ],
    )
    assert_placed(read_image(tmp_path / "a.dcm"))


@pytest.mark.parametrize("offsets_mm", [[0, 3, 6], [0, -2, -6], [7, 10, 13]])
def test_a_dose_is_placed_by_its_offsets_in_gray_and_leaves_its_ct_readable(tmp_path, offsets_mm):
    write_series(tmp_path, [0, 3, 6])
    normal = np.cross(*np.reshape(ORIENTATION, (2, 3)))
    along_normal = (np.array(offsets_mm) - offsets_mm[0])[:, None, None] * (normal @ [2, 5, 10])
    write_file(
        tmp_path / "dose.dcm",
        4 * (pixels_at(7) + along_normal),
        pydicom.uid.RTDoseStorage,
        Modality="RTDOSE",
        PixelRepresentation=0,
        NumberOfFrames=3,
        FrameIncrementPointer=0x3004000C,
        GridFrameOffsetVector=offsets_mm,
        DoseGridScaling=0.25,
        ImagePositionPatient=[0, 0, 7],
        ImageOrientationPatient=ORIENTATION,
        PixelSpacing=SPACING_MM,
    )
    assert_placed(dose := read_image(tmp_path / "dose.dcm"))
    assert len(dose.voxels) >= 3
    assert read_image(tmp_path).grid.to_world([0, 0, 0]) == pytest.approx([0, 0, 0])


def test_a_picture_without_a_position_is_2d(tmp_path):
    write_file(tmp_path / "a.dcm", pixels_at(0), PixelSpacing=SPACING_MM)
    image = read_image(tmp_path / "a.dcm")
    assert (image.dimension, *image.grid.spacing_mm[1:]) == (2, *SPACING_MM)


@pytest.mark.parametrize("kept_bytes", [200, -40])
def test_a_damaged_slice_is_named(tmp_path, kept_bytes):
    write_series(tmp_path, [0, 3, 6])
    (tmp_path / "1-7").write_bytes((tmp_path / "1-7").read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match="1-7"):
        read_image(tmp_path)


def test_the_real_tilted_ct_has_each_slice_at_its_own_position(real_data):
    folder = real_data / "awkward/ct-gantry-tilt"
    image = read_image(folder)
    for name in ("05.dcm", "20.dcm"):
        file = pydicom.dcmread(folder / name)
        rows, columns = np.mgrid[100:400:10, 100:400:10]
        steps_mm = np.reshape(file.ImageOrientationPatient, (2, 3)).astype(float) * float(
            file.PixelSpacing[0]
        )
        points_mm = (
            np.array(file.ImagePositionPatient, float) + np.stack([columns, rows], -1) @ steps_mm
        )
        ours = ndimage.map_coordinates(
            image.voxels, np.moveaxis(image.grid.to_voxel(points_mm), -1, 0), order=1
        )
        stored = file.pixel_array[rows, columns] * file.RescaleSlope + file.RescaleIntercept
        assert np.corrcoef(ours.ravel(), stored.ravel())[0, 1] > 0.995
