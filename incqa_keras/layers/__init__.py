"""The zoo's layers. They use `keras.ops` alone and take every mask as an argument."""

from incqa_keras.layers.bi_attention import BiAttention, CausalBiAttention
from incqa_keras.layers.character_cnn import CharacterCNN
from incqa_keras.layers.coattention import Coattention
from incqa_keras.layers.dp_span_decoder import DPSpanDecoder
from incqa_keras.layers.early_stop_head import EarlyStopHead
from incqa_keras.layers.forward_encoder import ForwardEncoder
from incqa_keras.layers.pair_embedding import PairEmbedding
from incqa_keras.layers.relevancy_scaling import RelevancyScaling
from incqa_keras.layers.self_attention import CausalSelfAttention, SelfAttention
from incqa_keras.layers.slice_encoder import SliceEncoder
from incqa_keras.layers.slice_pairs import SlicePairs
from incqa_keras.layers.slice_span_head import SliceSpanHead
from incqa_keras.layers.step_transfer import StepTransfer
from incqa_keras.layers.transformer_block import TransformerBlock
from incqa_keras.layers.trilinear import Trilinear

__all__ = [
    "BiAttention",
    "CausalBiAttention",
    "CausalSelfAttention",
    "CharacterCNN",
    "Coattention",
    "DPSpanDecoder",
    "EarlyStopHead",
    "ForwardEncoder",
    "PairEmbedding",
    "RelevancyScaling",
    "SelfAttention",
    "SliceEncoder",
    "SlicePairs",
    "SliceSpanHead",
    "StepTransfer",
    "TransformerBlock",
    "Trilinear",
]
