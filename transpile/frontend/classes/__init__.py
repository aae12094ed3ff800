"""The meaning of classes and their instances: attributes, special methods and subclasses."""
