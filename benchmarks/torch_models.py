"""The models of chapters 10, 11, 13 and 14, from torch's own fused modules."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from ch_examples import ch11_attention as ch11
from ch_examples import ch13_language_model as ch13
from ch_examples.ch14_diffusion import ANY_DIGIT, COARSE, CONDITION, FINE


class LSTM(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(28, 64, batch_first=True), nn.Linear(64, 10)
        self.lstm.get_parameter("bias_hh_l0").requires_grad = False  # ours has one bias, not two

    def forward(self, x: Tensor) -> Any:
        _, (h, _) = self.lstm(x)
        return self.head(h[0])


class GRU(nn.Module):
    spare_biases = 2 * 64  # torch adds two to each gate's sum, where one does the same

    def __init__(self) -> None:
        super().__init__()
        self.gru, self.head = nn.GRU(28, 64, batch_first=True), nn.Linear(64, 10)

    def forward(self, x: Tensor) -> Any:
        return self.head(self.gru(x)[1][0])


def transformer_block(width: int, heads: int, hidden: int) -> nn.Module:
    block = nn.TransformerEncoderLayer(
        width, heads, hidden, dropout=0, batch_first=True, norm_first=True
    )
    block.self_attn = nn.MultiheadAttention(width, heads, bias=False, batch_first=True)
    return block


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Linear(49, ch11.WIDTH, bias=False)
        self.positions = nn.Parameter(0.3 * torch.randn(16, ch11.WIDTH))
        sizes = ch11.WIDTH, ch11.HEADS, ch11.HIDDEN
        self.blocks = nn.Sequential(transformer_block(*sizes), transformer_block(*sizes))
        self.norm, self.head = nn.LayerNorm(ch11.WIDTH), nn.Linear(ch11.WIDTH, 10)

    def forward(self, x: Tensor) -> Any:
        patches = x.reshape(-1, 4, 7, 4, 7).swapaxes(2, 3).reshape(-1, 16, 49)
        tokens = self.blocks(self.embed(patches) + self.positions)
        return self.head(self.norm(tokens).mean(dim=1))


class GPT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        width, vocabulary = ch13.WIDTH, ch13.PATCH_KINDS + 10
        self.tokens, self.places = (
            nn.Embedding(vocabulary, width),
            nn.Embedding(ch13.PATCHES, width),
        )
        self.blocks = nn.ModuleList(
            transformer_block(width, ch13.HEADS, ch13.HIDDEN) for _ in range(ch13.BLOCKS)
        )
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, vocabulary)
        self.mask = nn.Transformer.generate_square_subsequent_mask(ch13.PATCHES)

    def forward(self, tokens: Tensor) -> Any:
        x = self.tokens(tokens) + self.places.weight
        for block in self.blocks:
            x = block(x, src_mask=self.mask, is_causal=True)
        return self.head(self.norm(x))


class Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)
        self.steer = nn.Linear(CONDITION, 2 * channels)

    def forward(self, x: Tensor, condition: Tensor) -> Any:
        scale, shift = self.steer(condition)[:, :, None, None].chunk(2, dim=1)
        return x + self.second(torch.relu(self.first(x) * (1 + scale) + shift))


class Overview(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.squeeze, self.spread = nn.Conv2d(COARSE, 8, 1), nn.Conv2d(8, COARSE, 1)
        self.first, self.second = nn.Linear(8 * 7 * 7, 128), nn.Linear(128, 8 * 7 * 7)
        self.shift = nn.Linear(CONDITION, 128)

    def forward(self, x: Tensor, condition: Tensor) -> Any:
        hidden = torch.relu(self.first(self.squeeze(x).flatten(1)) + self.shift(condition))
        return x + self.spread(self.second(hidden).reshape(-1, 8, 7, 7))


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.clock, self.label = nn.Linear(16, CONDITION), nn.Embedding(ANY_DIGIT + 1, CONDITION)
        self.start, self.on_the_way_down = nn.Conv2d(1, FINE, 4, 2, 1), Block(FINE)
        self.down = nn.Conv2d(FINE, COARSE, 2, 2)
        self.overview, self.at_the_bottom = Overview(), Block(COARSE)
        self.narrow, self.up = nn.Conv2d(COARSE, FINE, 1), nn.Upsample(scale_factor=2)
        self.on_the_way_up, self.end = Block(FINE), nn.Conv2d(FINE, 4, 1)
        for parameter in self.parameters():  # the faster of torch's two memory formats
            if parameter.ndim == 4:
                parameter.data = parameter.data.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor, time: Tensor, digit: Tensor) -> Any:
        waves = torch.cos(torch.pi * time[:, None] * torch.arange(16))
        condition = torch.relu(self.clock(waves) + self.label(digit))
        fine = self.on_the_way_down(self.start(x), condition)
        coarse = self.at_the_bottom(self.overview(self.down(fine), condition), condition)
        fine = self.on_the_way_up(fine + self.up(self.narrow(coarse)), condition)
        return nn.functional.pixel_shuffle(self.end(fine), 2)
