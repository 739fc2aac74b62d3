"""A panel's state, kept in a parameter node so that it is saved with the scene."""

import json
from collections.abc import Iterable
from dataclasses import asdict, fields
from typing import Any

from deepregister.settings import RegistrationSettings, Review

from .inputs import CLASSES, CORRECTIONS, FOLLOWERS, RIGID_NAMES, Inputs, sideOf
from .nodes import Node, Scene, referencesOf, setReferences
from .nodes.hardening import isHardenedInto, rememberScan
from .record import FORMAT_VERSION, RECORD_CLASS


class Parameters:
    """Nodes by role, and JSON values by name."""

    def __init__(self, scene: Scene, moduleName: str) -> None:
        self.scene, self.moduleName = scene, moduleName

    @property
    def node(self) -> Node:
        node = self.scene.GetSingletonNode(self.moduleName, RECORD_CLASS)
        if node is None:
            node = self.scene.CreateNodeByClass(RECORD_CLASS)
            node.UnRegister(None)
            node.SetSingletonTag(self.moduleName)
            node.SetName(self.moduleName)
            node = self.scene.AddNode(node)
        return node

    def getNode(self, role: str) -> Node | None:
        return self.node.GetNodeReference(role)

    def setNode(self, role: str, node: Node | None) -> None:
        self.node.SetNodeReferenceID(role, node and node.GetID())
        self.set(f"{role}WasChosen", node is not None)
        start, moving = self.getNode("initialTransform"), self.getNode("moving")
        if (
            role in ("initialTransform", "moving")
            and start
            and moving
            and not isHardenedInto(start, moving)
        ):
            rememberScan(start, moving)
        self.node.Modified()

    def nodes(self) -> list[Node]:
        """Of all roles."""
        count = self.node.GetNumberOfNodeReferenceRoles()
        roles = [self.node.GetNthNodeReferenceRole(index) for index in range(count)]
        return [node for role in roles for node in self.getNodes(role)]

    def getNodes(self, role: str) -> list[Node]:
        return referencesOf(self.node, role)

    def setNodes(self, role: str, nodes: Iterable[Node]) -> None:
        setReferences(self.node, role, nodes)
        self.node.Modified()

    def setScan(self, side: str, node: Node | None) -> None:
        """Masks and the like are folded away, and must not linger on from another scan."""
        hadScan = self.get(f"{side}WasChosen", False)  # a deleted scan leaves no reference
        if hadScan and self.getNode(side) is not node:
            for role in CLASSES:
                if sideOf(role) in (side, "") or role in CORRECTIONS:
                    self.setNode(role, None)
            if side == "moving":
                self.setNodes(FOLLOWERS, ())
        self.setNode(side, node)

    def get(self, name: str, default: Any) -> Any:
        text = self.node.GetParameter(name)
        return json.loads(text) if text else default

    def set(self, name: str, value: Any) -> None:
        self._stamp()
        self.node.SetParameter(name, json.dumps(value))

    def inputs(self) -> Inputs:
        return Inputs.referencedBy(self.node)

    def setInputs(self, inputs: Inputs) -> None:
        for role in CLASSES:
            self.setNode(role, getattr(inputs, role))
        self.setNodes(FOLLOWERS, inputs.alsoMove)
        self.set(RIGID_NAMES, inputs.rigidNames)

    def review(self) -> Review:
        """Without the case's name, which stays with its result."""
        return Review(**{f.name: self.get(f.name, f.default) for f in fields(Review)})

    def settings(self) -> RegistrationSettings:
        """Raises `InputError` while the choices contradict each other."""
        values = {f.name: self.get(f.name, f.default) for f in fields(RegistrationSettings)}
        values["model"] = values["model"] or None
        if values["until"] != "deformable":  # the panel greys it out
            values["network_only"] = False
        return RegistrationSettings(**values)

    def setSettings(self, settings: RegistrationSettings) -> None:
        for name, value in asdict(settings).items():
            self.set(name, value)

    def _stamp(self) -> None:
        """Closing a scene empties the node."""
        self.node.SetAttribute("ModuleName", self.moduleName)
        self.node.SetParameter("FormatVersion", FORMAT_VERSION)
