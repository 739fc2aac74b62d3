cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(DeepRegister)

# The example.org addresses, here and in DeepRegister.json, await the project's public home.
set(EXTENSION_HOMEPAGE "https://example.org/DeepRegister")
set(EXTENSION_CONTRIBUTORS "The DeepRegister developers")
set(EXTENSION_DESCRIPTION "Rigid, affine and deformable registration from any starting pose, with landmark errors, Dice and a report. Trains registration networks on your own scans.")
set(EXTENSION_ICONURL "https://example.org/DeepRegister/Resources/DeepRegister.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/DeepRegister/Resources/before.png https://example.org/DeepRegister/Resources/grid.png")
set(EXTENSION_DEPENDS "PyTorch")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(DeepRegister)
add_subdirectory(FCMInit)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
