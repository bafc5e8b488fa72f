"""The entries of PyTorch's `op_db` that do not simply match eager, by reason.

Names are regular expressions.
"""

# Ingot must refuse these with an error.
REFUSED = {
    "complex numbers, or another unsupported dtype": r"""
        view_as_complex complex polar cdouble cfloat chalf stft fft\.i?[hr]?fft[2n]?
        hash_tensor""",
    "sparse layouts": "to_sparse",
    "matrix factorizations, or singular values": r"""
        cholesky_.* geqrf lu(_unpack|_solve)? ormqr triangular_solve svd(_lowrank)? pca_lowrank
        pinverse logdet norm\.nuc
        linalg\.(det|slogdet|cond|eig.*|householder_product|qr|polar|lstsq.*)
        linalg\.(cholesky|ldl_|lu|inv|solve|pinv|svd|tensor|matrix_rank|matrix_sqrth).*""",
    "it needs a loop whose length depends on the values": r"""
        igammac? matrix_exp gcd lcm special\.(airy_ai|(hermite|laguerre|legendre)_polynomial.*)""",
    "a rare operator without an entry": r"""
        histogram(dd)? _segment_reduce\..*
        nn\.functional\.(linear_cross_entropy\.chunked.*|interpolate\.inter-area|multilabel_margin_loss)
        nn\.functional\.fractional_.*""",
}

# Ingot refuses some samples of these, and the others must match.
PARTLY_REFUSED = {
    "some orders need singular values": r"linalg\.(norm.*|matrix_norm)",
    "negative powers need an inverse": r"linalg\.matrix_power",
    "the elements of a new tensor would overlap": "(new_)?empty_strided",
    "the places to split at depend on data": "tensor_split",
    "torch.export records a bound or a size that eager breaks": "masked_select unique_consecutive",
}

# Eager's values say nothing about the results of some samples, so those are held to the interpreter's.
RANDOM = {
    "random numbers": r"""
        cauchy exponential geometric log_normal normal.* uniform rand.* multinomial bernoulli
        nn\.functional\.(rrelu|dropout([23]d)?|(feature_)?alpha_dropout.*)""",
    "some samples use dropout": r"nn\.functional\.(scaled_dot_product|multi_head)_attention.*",
}
UNINITIALIZED = {"the values are uninitialized": r"(new_)?empty.*"}

# The other samples must match.
NOT_EXPORTABLE = {
    "torch.export fails on some sample": r"""
        allclose corrcoef cov equal narrow
        nn\.functional\.(ctc_loss|gaussian_nll_loss|one_hot)""",
}

NOT_TESTED = {
    "it runs only on CUDA": r"jiterator_.* torch\.ops\.aten\._(flash|efficient)_attention_forward",
    "it returns no tensor": "broadcast_shapes",
    "its samples read storage beyond their argument, which a copy lacks": r"as_strided\.partial_views",
    "its samples are sparse": r"sparse\..*",
    "it changes the sizes of the caller's input": "resize(_as)?_",
}

# Not tested in these dtypes.
BY_DTYPE = {
    "float16 bfloat16": {
        "PyTorch's kernel rounds its intermediate values, where Ingot rounds once": r"""
            histc nn\.functional\.(grid_sample|interpolate\.bicubic)
            .*_scaled_dot_product_flash_attention_for_cpu"""
    },
    "uint8": {"which occurrence of a long run it names is left open": "mode"},
}
