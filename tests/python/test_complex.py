"""Complex numbers, Fourier transforms and windows."""

import numpy as np
import pytest
import torch
import transformers
from torch import fft
from torch.testing import assert_close

import harness
import ingot

DYNAMIC = torch.export.Dim.DYNAMIC


def noise(*sizes, dtype=torch.complex64):
    return torch.randn(sizes, dtype=dtype, generator=torch.Generator().manual_seed(sum(sizes)))


def arithmetic(a, b):
    x = a.real.clone()
    sums = (a + b * 2, 1 - a, a / b, a * x, x / b, a.conj() * (2 - 1j), torch.exp(1j * x), a**2, a**b, -a)
    functions = (a.sqrt(), a.log(), a.sin(), a.cos(), a.tan(), a.sinh(), a.cosh(), a.tanh(), a.sigmoid())
    parts = (
        a.abs(),
        a.angle(),
        a.sgn(),
        a.imag + 1,
        a == b,
        a.isfinite(),
        x.cdouble(),
        torch.polar(x.abs(), x),
    )
    totals = (a.sum(0), a.mean(), a.cumsum(1), torch.linalg.vector_norm(a), torch.vdot(a[0], b[0]))
    return sums, functions, parts, totals, a @ b.mH, torch.einsum("ij,kj->ik", a, b)


def movement(a, b):
    filled = torch.zeros(5, 8, dtype=a.dtype)
    filled[1:4, ::2] = a
    filled[0, :4] += b[1]
    rows = torch.tensor([2, 0, 2])
    chosen = torch.where(a.real > 0, a, b)
    return filled, torch.cat([a, b]).T.flatten(), a[rows], a.index_add(0, rows, b), chosen, a.roll(1, 1)


@pytest.mark.parametrize("function", [arithmetic, movement])
@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_complex_inputs_and_results(function, dtype):
    a, b = noise(3, 4, dtype=dtype), noise(3, 4, dtype=dtype).flip(0) + 1
    limit = 1e-4 if dtype == torch.complex64 else 1e-11
    assert_close(ingot.compile(function, a, b)(a, b), function(a, b), rtol=limit, atol=limit)


def test_the_command_reads_and_writes_complex_tensors(mode):
    harness.check(movement, noise(3, 4), noise(3, 4) * 2, mode=mode)


def test_numpy_arrays_conjugate_views_and_written_inputs():
    def double(z):
        return z.mul_(2j).abs()

    z = noise(5)
    model, array = ingot.compile(double, z.clone()), z.numpy().copy()
    np.testing.assert_allclose(model(array), 2 * z.abs(), rtol=1e-6)
    np.testing.assert_allclose(array, z * 2j, rtol=1e-6)
    assert_close(ingot.compile(lambda z: z + 1, z)(z.conj()), z.conj() + 1)


def test_complex_weights_and_state():
    class Spectral(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(noise(4, 6), requires_grad=False)
            self.register_buffer("total", noise(3, 6))

        def forward(self, x):
            self.total += fft.rfft(x) @ self.weight
            return fft.irfft(self.total)

    module, x = Spectral(), noise(3, 6, dtype=torch.float32)
    model = ingot.compile(module, x)
    for _ in range(2):
        assert_close(model(x), module(x), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda z: z.var(), "complex numbers are not supported"),
        (lambda z: torch.linalg.inv(z), "complex numbers are not supported"),
        (lambda z: (z.real.zero_(), z + 1), "clone"),
        (lambda z: (torch.view_as_real(z), z.zero_()), "clone"),
    ],
)
def test_what_would_be_wrong_is_refused(function, message):
    with pytest.raises(ingot.Error, match=message):
        ingot.compile(function, noise(3, 3))


def transforms(x, z):
    return fft.fft(z), fft.rfft(x), fft.ifft(z, norm="ortho"), fft.irfft(z, x.shape[-1])


def assert_spectra_close(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert_close(got, wanted, rtol=0, atol=3e-6 * float(wanted.abs().max()))


# One stage, two, three, a prime stage, and primes beyond the largest radix.
@pytest.mark.parametrize("length", [1, 7, 400, 2048, 3 * 101, 257, 2 * 131])
def test_any_length(length):
    inputs = noise(3, length, dtype=torch.float32), noise(3, length)
    assert_spectra_close(ingot.compile(transforms, *inputs)(*inputs), transforms(*inputs))


def test_a_dynamic_length():
    def function(x):
        return fft.rfft(x), fft.irfft(fft.rfft(x) * 2, x.shape[1])

    model = ingot.compile(function, torch.ones(2, 20), dynamic_shapes=({1: DYNAMIC},))
    for length in (4, 37, 64, 1001):
        x = noise(2, length, dtype=torch.float32)
        assert_spectra_close(model(x), function(x))


def test_quantizing_leaves_a_transform_exact_and_real_bins_keep_their_phase():
    x = noise(64, 400, dtype=torch.float32)
    spectrum = ingot.compile(fft.rfft, x, quantize="int8", precision="bf16")(x)
    assert_spectra_close([spectrum], [fft.rfft(x)])
    assert_close(spectrum.angle()[:, [0, -1]], fft.rfft(x).angle()[:, [0, -1]])


def test_a_spectrogram_of_any_length_and_its_inverse():
    def function(audio):
        window = torch.hann_window(96)
        spectrum = torch.stft(audio, 128, 32, 96, window, return_complex=True)
        return spectrum, torch.istft(spectrum * 0.5, 128, 32, 96, window)

    model = ingot.compile(function, torch.ones(2, 640), dynamic_shapes=({1: DYNAMIC},))
    for length in (640, 1111):
        audio = noise(2, length, dtype=torch.float32)
        assert_spectra_close(model(audio), function(audio))


def test_windows_and_frequencies(mode):
    def function(x):
        kinds = [
            getattr(torch, f"{name}_window") for name in ["hann", "hamming", "bartlett", "blackman", "kaiser"]
        ]
        windows = [
            kind(length, periodic) for kind in kinds for length in (1, 6) for periodic in (True, False)
        ]
        others = torch.hamming_window(5, True, 0.6, 0.3), torch.kaiser_window(5, False, 4.0)
        return x + 1, windows, others, fft.fftfreq(5, 0.1), fft.rfftfreq(6), fft.ifftshift(x)

    harness.check(function, noise(3, 4, dtype=torch.float32), mode=mode)


def test_whispers_encoder_from_the_waveform():
    torch.manual_seed(0)
    config = transformers.WhisperConfig(
        d_model=32, encoder_layers=1, encoder_attention_heads=2, encoder_ffn_dim=64, max_source_positions=50
    )
    encoder = transformers.models.whisper.modeling_whisper.WhisperEncoder(config).eval().requires_grad_(False)
    filters = torch.from_numpy(transformers.WhisperFeatureExtractor().mel_filters).float()

    def function(audio):
        spectrum = torch.stft(audio, 400, 160, window=torch.hann_window(400), return_complex=True)
        levels = (filters.T @ spectrum[..., :-1].abs() ** 2).clamp(min=1e-10).log10()
        return encoder((levels.maximum(levels.max() - 8) + 4) / 4).last_hidden_state

    audio = noise(1, 16000, dtype=torch.float32)
    assert_close(ingot.compile(function, audio)(audio), function(audio), rtol=1e-4, atol=1e-4)
