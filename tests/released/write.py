"""Write this folder's pickles and exports, with the release on the path. Run it from here."""

import linecache
import pickle
import sys
import types
from pathlib import Path

import transpile as tp

# Compiled under its bare name, so that no pickle says where the folder was.
model = sys.modules["released_model"] = types.ModuleType("released_model")
model.__file__ = "released_model.py"
exec(compile("".join(linecache.getlines(model.__file__)), model.__file__, "exec"), vars(model))


def write(path):
    things = {name: row[0] for name, row in model.functions().items()}
    things |= {"rows": tp.ragged(model.ROWS), "structure": tp.tree.flatten({"a": (1, 2)})[1]}
    Path(path).write_bytes(pickle.dumps({name: pickle.dumps(x) for name, x in things.items()}))


assert "cloudpickle" not in sys.modules
write("plain.pickle")
for name in ("grad", "hessian", "ragged", "mask"):
    function, args, _ = model.functions()[name]
    tp.export(function, f"{name}_export.txt", *args)

import cloudpickle  # noqa: E402, F401

write("by_value.pickle")
