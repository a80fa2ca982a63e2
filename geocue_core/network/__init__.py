"""GeoCueFormer: encoders, GSWE and PCDD. Equation numbers are the paper's."""
