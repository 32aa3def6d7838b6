"""The record of labels, and the forms in which a model is given them."""
