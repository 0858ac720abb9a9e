import pytest
import tensorflow as tf
from keras.src.backend.tensorflow import rnn as keras_rnn
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

import zoo
from incqa_keras.reading import Reader
from incqa_keras.serving import Client
from incqa_keras.serving import state as states
from incqa_keras.serving.export import BATCHING, WARM_UP, ops_the_server_lacks
from tests.helpers import FACT, FILLER, QUESTION, assert_same, small_model, streamed
from zoo import cli


@pytest.fixture(scope="module")
def transformer(tokenizer, tmp_path_factory):
    reader = Reader(small_model("sliced_minilm", slice_size=24, width=32, layers=1), tokenizer)
    reader.xla = False
    out = tmp_path_factory.mktemp("served")
    for name in ("9", "latest"):
        (out / name).mkdir()
    (out / BATCHING).write_text("edited")
    return reader, zoo.export(reader, out)


def test_an_export_has_one_copy_of_the_weights(exported, shipped):
    assert sorted(path.name for path in exported.parent.iterdir()) == ["1", BATCHING]
    stored = sum(path.stat().st_size for path in exported.rglob("*") if path.is_file())
    assert 1 < stored / (4 * shipped.model.count_params()) < 1.5


def test_no_variable_is_read_sparsely(exported):
    # That would make the server copy the whole word table for every slice.
    assert b"ResourceGather" not in (exported / "saved_model.pb").read_bytes()


def test_versions_count_on_and_an_edited_configuration_stays(transformer):
    _, version = transformer
    assert {path.name for path in version.parent.iterdir()} == {"9", "10", "latest", BATCHING}
    assert (version.parent / BATCHING).read_text() == "edited"


def test_each_signature_answers_its_warm_up_request(transformer, stand_in):
    _, version = transformer
    records = tf.data.TFRecordDataset(str(version / WARM_UP)).as_numpy_iterator()
    requests = [PredictionLog.FromString(record).predict_log.request for record in records]
    assert len({request.model_spec.signature_name for request in requests}) == 4
    with stand_in(version) as url:
        for request in requests:
            row = {key: tf.make_ndarray(value).item() for key, value in request.inputs.items()}
            row = {key: v.decode() if isinstance(v, bytes) else v for key, v in row.items()}
            (outputs,) = Client(url).predict(request.model_spec.signature_name, [row], {})
            assert (outputs["error"], bool(outputs["text"])) == ("", True)


def test_a_served_transformer_ranks_skips_and_streams(transformer, stand_in, url):
    reader, version = transformer
    text, empty = FILLER * 9 + FACT + FILLER * 9, {"question": QUESTION, "text": "", "final": False}
    foreign = Client(url, timeout=120).predict("stream", [{**empty, "state": ""}], {})[0]["state"]
    with stand_in(version) as own:
        client, never = Client(own), {"stop_threshold": 2}
        expected = reader.answer(QUESTION, text, **never)
        assert expected.stop_reason == "rest_irrelevant"
        assert_same(client.answer(QUESTION, text, **never), expected)
        pieces = [text[begin : begin + 99] for begin in range(0, len(text), 99)]
        assert_same(streamed(client, pieces, **never), streamed(reader, pieces, **never))
        (refused,) = client.predict("stream", [{**empty, "state": foreign}], {})
    assert refused["error"] == states.OTHER_MODEL


def test_an_export_made_beside_a_gpu_runs_on_a_cpu(tokenizer, monkeypatch, stand_in, tmp_path):
    reader = Reader(small_model("docqa_unidirectional"), tokenizer)
    with monkeypatch.context() as patch:
        patch.setattr(keras_rnn, "_is_gpu_available", lambda: True)
        encode = tf.function(reader.model.encode_question, autograph=False)
        graph = encode.get_concrete_function(tf.TensorSpec([None, None], tf.int32)).graph
        assert "CudnnRNN" in str(graph.as_graph_def())  # the simulation works
        version = zoo.export(reader, tmp_path)
    with stand_in(version) as url:
        assert_same(Client(url).answer(QUESTION, FACT), reader.answer(QUESTION, FACT))
        with pytest.raises(OSError, match='"stream" not found'):
            Client(url).stream(QUESTION)


def test_an_op_that_the_server_lacks_is_refused_by_name(transformer, monkeypatch, tmp_path):
    reader, _ = transformer
    hidden_states = reader.model.hidden_states

    def in_python(ids, segments):
        return hidden_states(
            tf.ensure_shape(tf.py_function(abs, [ids], tf.int32), ids.shape), segments
        )

    monkeypatch.setattr(reader.model, "hidden_states", in_python)
    with pytest.raises(ValueError, match="cannot run these ops: EagerPyFunc"):
        zoo.export(reader, tmp_path)
    assert not list(tmp_path.iterdir())

    module = tf.Module()
    module.compiled = tf.function(tf.abs, [tf.TensorSpec([])], jit_compile=True, autograph=False)
    tf.saved_model.save(module, str(tmp_path))
    assert "jit_compile" in ops_the_server_lacks(tmp_path)[0]


def test_the_command_names_a_mistake(capsys, tmp_path):
    assert cli.run(["export", "docqa", "--out", str(tmp_path / "out")]) == 2
    assert "no shipped weights" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
