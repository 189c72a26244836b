"""verdicts.py MODULE: runs a module's unit tests in a new folder, and prints each verdict."""

import os
import sys
import tempfile
import unittest


class Verdicts(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.has_passed = {}

    def startTest(self, test):
        super().startTest(test)
        self.has_passed[test.id()] = False

    def addSuccess(self, test):
        self.has_passed[test.id()] = True


os.chdir(tempfile.mkdtemp(dir=os.getcwd()))
verdicts = Verdicts()
unittest.defaultTestLoader.loadTestsFromName(sys.argv[1]).run(verdicts)
for name, has_passed in verdicts.has_passed.items():
    print(name, has_passed)
print(f"passed={sum(verdicts.has_passed.values())}")
