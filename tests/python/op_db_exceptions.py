"""The entries of PyTorch's `op_db` that do not pass, by reason. Names are regular expressions."""

# Ingot must refuse these with an error.
REFUSED = {
    "complex numbers, or another unsupported dtype": r"""
        view_as_complex complex polar cdouble cfloat chalf stft fft\.i?[hr]?fft[2n]?
        hash_tensor""",
    "sparse layouts": "to_sparse",
    "matrix factorizations, or singular values": r"""
        cholesky_.* geqrf lu(_unpack|_solve)? matrix_exp ormqr triangular_solve svd(_lowrank)? pca_lowrank
        pinverse logdet norm\.nuc
        linalg\.(norm.*|matrix_norm|det|slogdet|cond|eig.*|householder_product|qr|polar)
        linalg\.(cholesky|ldl_|lu|inv|solve|pinv|svd|tensor|matrix_rank|matrix_power|matrix_sqrth).*""",
    "random numbers": r"""
        cauchy exponential geometric log_normal normal.* uniform rand.* multinomial bernoulli
        nn\.functional\.(rrelu|dropout([23]d)?|alpha_dropout|feature_alpha_dropout\.with_train|fractional_.*)""",
    "some samples use dropout": r"nn\.functional\.(scaled_dot_product|multi_head)_attention.*",
    "sizes that depend on data": "masked_select unique.* nonzero argwhere bincount repeat_interleave",
    "backward operators": "_softmax_backward_data max_pool2d_with_indices_backward native_dropout_backward",
    "it reaches the storage beyond its argument": r"as_strided\.partial_views",
    "a special function without an entry": r"""
        i0 igammac? digamma polygamma\..* erfinv signal\.windows\.kaiser
        special\.(i0e|i1e?|polygamma.*|zeta|ndtri|log_ndtr|erfcx|airy_ai|.*bessel.*|.*polynomial.*)""",
    "another operator without an entry": r"""
        combinations frexp gradient (lin|log)space\.tensor_overload as_strided_scatter nextafter mode gcd lcm
        _unsafe_masked_index.* _chunk_cat histogram(dd)? _segment_reduce\..* fft\.i?fftshift linalg\.vander
        nn\.functional\.(linear_cross_entropy\.chunked.*|interpolate\.inter-area|multilabel_margin_loss)""",
}

# These are not tested.
NOT_COMPARABLE = {
    "the values are uninitialized": r"(new_)?empty.* resize(_as)?_",
    "it runs only on CUDA": r"jiterator_.* torch\.ops\.aten\._(flash|efficient)_attention_forward",
    "its samples are sparse": r"sparse\..*",
    "torch.export fails on some sample": r"""
        allclose corrcoef cov equal narrow tensor_split linalg\.lstsq.*
        nn\.functional\.(ctc_loss|gaussian_nll_loss|one_hot)""",
}
