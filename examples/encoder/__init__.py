"""A BERT-family encoder whose arithmetic is all in phi kernels, in float32 or int8."""
