"""Stand-ins for `slicer.ScriptedLoadableModule`, `slicer.i18n` and `SampleData`."""

import sys
import unittest
from pathlib import Path

import slicer

sample_sources = {}


def tr(text):
    return text


def translate(context, text):
    return tr(text)


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent, self.moduleName = parent, type(self).__name__

    def resourcePath(self, name):
        return str(Path(self.parent.path).parent / "Resources" / name)

    def runTest(self, msec=100):
        """What the button "Reload and Test" calls."""
        case = getattr(sys.modules[self.__module__], f"{self.moduleName}Test")()
        case.messageDelay = msec
        case.runTest()


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()
        self.moduleName = type(self).__name__.removesuffix("Widget")

    def resourcePath(self, name):
        return str(Path(slicer.util.modulePath(self.moduleName)).parent / "Resources" / name)

    def setup(self):
        pass


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message, requestedDelay=None, msec=None):
        slicer.util.delayDisplay(message, 0)

    def runTest(self):
        raise AssertionError('override runTest: Slicer\'s calls every method with "test" in it')


class SampleDataLogic:
    @staticmethod
    def registerCustomSampleDataSource(
        category, sampleName, uris, fileNames, nodeNames, customDownloader, thumbnailFileName
    ):
        assert len(uris) == len(fileNames) == len(nodeNames)
        assert Path(thumbnailFileName).is_file()
        sample_sources[sampleName] = customDownloader
