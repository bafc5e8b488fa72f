"""The entries of PyTorch's `op_db` that do not simply match eager, by reason.

Names are regular expressions.
"""

# Ingot must refuse these with an error.
REFUSED = {
    "a dtype that Ingot lacks": "chalf hash_tensor",
    "sparse layouts": "to_sparse",
    "eigenvalues of an asymmetric matrix, or Bunch-Kaufman pivoting": r"linalg\.(eig(vals)?|ldl_.*)",
    "torch.export cannot trace it": r"linalg\.lstsq.*",
    "a rare operator": r"nn\.functional\.(linear_cross_entropy\.chunked.*|interpolate\.inter-area)",
}

# Ingot refuses some samples of these, and the others must match.
PARTLY_REFUSED = {
    "the elements of a new tensor would overlap": "(new_)?empty_strided",
    "the places to split at depend on data": "tensor_split",
    "torch.export records a bound or a size that eager breaks": "masked_select unique_consecutive",
}

# Eager's values say nothing about the results of some samples, so those are held to the interpreter's.
RANDOM = {
    "random numbers": r"""
        (svd|pca)_lowrank nn\.functional\.fractional_.*
        cauchy exponential geometric log_normal normal.* uniform rand.* multinomial bernoulli
        nn\.functional\.(rrelu|dropout([23]d)?|(feature_)?alpha_dropout.*)""",
    "some samples use dropout": r"nn\.functional\.(scaled_dot_product|multi_head)_attention.*",
}
# Tested in f64 in place of f32.
INEXACT = {"eager's own f32 result is off by more than the tolerance": "matrix_exp"}
# Each vector's sign is open, so magnitudes are compared. test_linear_algebra.py multiplies the factors.
OPEN_SIGNS = {"eigenvectors and singular vectors": r"(linalg\.)?svd linalg\.eigh"}
UNINITIALIZED = {"the values are uninitialized": r"(new_)?empty.*"}

# The other samples must match.
NOT_EXPORTABLE = {
    "torch.export fails on some sample": r"""
        allclose corrcoef cov equal narrow
        nn\.functional\.(ctc_loss|gaussian_nll_loss|one_hot)""",
}

NOT_TESTED = {
    "it runs only on CUDA": r"jiterator_.* torch\.ops\.aten\._(flash|efficient)_attention_forward",
    "safetensors files cannot hold its result, so test_complex.py tests it": "cdouble",
    "it returns no tensor": "broadcast_shapes",
    "its samples read storage beyond their argument, which a copy lacks": r"as_strided\.partial_views",
    "its samples are sparse": r"sparse\..*",
    "it changes the sizes of the caller's input": "resize(_as)?_",
}

# Not tested in these dtypes.
BY_DTYPE = {
    "float16 bfloat16": {
        "PyTorch's kernel rounds its intermediate values, where Ingot rounds once": r"""
            histc _unsafe_masked_index_put_accumulate grid_sampler_3d
            nn\.functional\.(cosine_similarity|grid_sample|interpolate\.bicubic)
            .*_scaled_dot_product_flash_attention_for_cpu"""
    },
    "uint8 float16": {"which occurrence of a long run it names is left open": "mode"},
    "bool": {"the order of equal values is left open": "sort"},
    "float64": {"safetensors files cannot hold its result, so test_complex.py tests it": r"fft\..*"},
    "float64 int16": {"PyTorch's trigamma has nine digits, and is finite at its poles": ".*polygamma.*"},
}
