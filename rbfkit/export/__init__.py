"""Model export: a model is lowered to one graph, from which three back ends generate ONNX, C and Python."""
