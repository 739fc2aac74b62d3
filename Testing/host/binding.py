"""A `qt` module over PySide6 that refuses what Slicer's binding, PythonQt, would refuse."""

import enum
import inspect
import types

import numpy as np
from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets

slot_errors = []
"""Exceptions raised in slots. Slicer only prints them, so tests must look here."""


class QtEnum(int):
    """PythonQt's enums are plain integers."""

    def __new__(cls, member):
        self = super().__new__(cls, member.value)
        self._member = member
        return self

    def __or__(self, other):
        return QtEnum(self._member | other._member)


def wrap(value):
    if isinstance(value, enum.Enum):
        return QtEnum(value)
    if isinstance(value, list):
        return [wrap(item) for item in value]
    is_qt = any(base.__module__.startswith("PySide6") for base in type(value).__mro__)
    return Proxy(value) if is_qt else value


def unwrap(value):
    if isinstance(value, np.generic | np.ndarray):
        raise TypeError(f"PythonQt does not convert {type(value).__name__}; pass a Python number")
    if isinstance(value, QtEnum):
        return value._member
    if isinstance(value, list | tuple):
        return [unwrap(item) for item in value]
    if type(value) is Proxy:
        return object.__getattribute__(value, "_target")
    return value


def _positional_only(function):
    def call(*arguments, **keywords):
        if keywords:
            raise TypeError(f"PythonQt takes no keyword arguments: {', '.join(keywords)}")
        return wrap(function(*[unwrap(argument) for argument in arguments]))

    return call


def _trimmed(slot):
    """PythonQt passes as many arguments as a plain function has parameters, defaults included."""
    count = None
    if inspect.isfunction(slot) or inspect.ismethod(slot):
        code = slot.__code__
        if not code.co_flags & inspect.CO_VARARGS:
            count = code.co_argcount - inspect.ismethod(slot)

    def call(*arguments):
        try:
            slot(*[wrap(argument) for argument in arguments[:count]])
        except Exception as error:
            slot_errors.append(error)

    return call


def _connect(target, signature, slot):
    """Connect by the C++ signature, which has to be exact."""
    own_signals = getattr(target, "SIGNALS", {})
    if signature in own_signals:
        signal = getattr(target, own_signals[signature])
    elif target.metaObject().indexOfSignal(signature) >= 0:
        signal = getattr(target, signature.partition("(")[0])
    else:
        raise AttributeError(f"{type(target).__name__} has no signal {signature}")
    call = _trimmed(slot)
    receivers = [lambda: call(), lambda a: call(a), lambda a, b: call(a, b)]
    signal.connect(receivers[0 if signature.endswith("()") else signature.count(",") + 1])
    return True


def _property_of(target, name):
    if not isinstance(target, QtCore.QObject):
        return None
    meta = target.metaObject()
    index = meta.indexOfProperty("objectName" if name == "name" else name)
    return meta.property(index) if index >= 0 else None


def _has_method(target, name):
    """CTK and qMRML classes add only their slots and invokable methods to those of Qt."""
    qt_class = next(c for c in type(target).__mro__ if c.__module__.startswith("PySide6"))
    if name.startswith("_") or isinstance(getattr(qt_class, name, None), QtCore.Signal):
        return False
    return hasattr(qt_class, name) or name in getattr(target, "CALLS", ())


class Proxy:
    """A Qt object as Python sees it in Slicer. A property hides the getter of the same name."""

    def __init__(self, target):
        object.__setattr__(self, "_target", target)

    def __getattr__(self, name):
        target = unwrap(self)
        if meta_property := _property_of(target, name):
            return wrap(target.property(meta_property.name()))
        if name == "className":
            return target.metaObject().className
        if name == "connect":
            return lambda signature, slot: _connect(target, signature, slot)
        if not _has_method(target, name):
            raise AttributeError(f"{type(target).__name__} has no attribute named '{name}'")
        return _positional_only(getattr(target, name))

    def __setattr__(self, name, value):
        target = unwrap(self)
        meta_property = _property_of(target, name)
        if not meta_property:
            raise AttributeError(f"'{name}' is no property of {type(target).__name__}")
        expected = {"bool": bool, "int": int, "QString": str}.get(meta_property.typeName(), object)
        if not isinstance(unwrap(value), expected):
            raise TypeError(f"'{name}' takes {meta_property.typeName()}, not {value!r}")
        if not target.setProperty(meta_property.name(), unwrap(value)):
            raise AttributeError(f"property '{name}' does not accept {value!r}")

    def __eq__(self, other):
        return type(other) is Proxy and unwrap(self) is unwrap(other)

    def __hash__(self):
        return id(unwrap(self))


class ClassProxy:
    """A Qt class: its constructor, its static methods, and its enums in Qt 5's flat style."""

    def __init__(self, qt_class):
        self._class = qt_class

    def __call__(self, *arguments, **keywords):
        return _positional_only(self._class)(*arguments, **keywords)

    def __getattr__(self, name):
        member = getattr(self._class, name)
        if isinstance(member, enum.EnumMeta):
            raise AttributeError(f"write Qt 5 style enums, without the scope {name}")
        return wrap(member) if isinstance(member, enum.Enum) else _positional_only(member)


def qt_module(replacements):
    """The flat `qt` namespace, with some classes replaced."""

    def find(name):
        for source in (QtCore, QtGui, QtWidgets, QtUiTools):
            if name.startswith("Q") and hasattr(source, name):
                return ClassProxy(replacements.get(name) or getattr(source, name))
        raise AttributeError(f"module 'qt' has no attribute '{name}'")

    module = types.ModuleType("qt")
    module.__getattr__ = find
    return module
