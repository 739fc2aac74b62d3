"""The panels: Qt only, with all behaviour in the logic beside this folder.

This is PythonQt. A property hides its getter (`box.checked`, `combo.currentData`), calls take no
keywords and no numpy numbers, and a slot is given as many arguments as it has parameters.
"""
