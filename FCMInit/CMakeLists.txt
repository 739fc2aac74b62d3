set(MODULE_NAME FCMInit)

# Slicer installs only what is listed. Testing/extension/test_packaging.py prints what is missing.
set(MODULE_PYTHON_SCRIPTS
  FCMInit.py
  )

set(MODULE_PYTHON_RESOURCES
  Resources/Icons/FCMInit.png
  Resources/UI/FCMInit.ui
  Resources/UI/FCMInitPose.ui
  )

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS ${MODULE_PYTHON_SCRIPTS}
  RESOURCES ${MODULE_PYTHON_RESOURCES}
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
