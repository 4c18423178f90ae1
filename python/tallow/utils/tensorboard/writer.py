"""The writer that programs use."""

import itertools
import operator
import os
import socket
import time
from collections.abc import Mapping, Sequence
from typing import Any, Self

from tallow._files import FileName
from tallow.utils.tensorboard import _embeddings, _media, _protos, summary
from tallow.utils.tensorboard._files import FileWriter, write_file

__all__ = ["FileWriter", "SummaryWriter"]

# TensorBoard's usual edges, which grow by a tenth from 1e-12 to 1e20 on either side of zero.
_GROWING = itertools.accumulate(itertools.repeat(1.1), operator.mul, initial=1e-12)
_EDGES = list(itertools.takewhile(lambda edge: edge < 1e20, _GROWING))

Time = float | None


class SummaryWriter:
    """Writes event files to `log_dir`, by default to a new folder in `runs` that ends in `comment`.

    Values may be tensors on any device, arrays or numbers. With `purge_step`, TensorBoard hides
    the folder's earlier events from that step on, as a resumed run needs. `max_queue` and
    `flush_secs` bound the events and the seconds that may wait to be written.
    """

    def __init__(
        self,
        log_dir: FileName | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        run = f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        self.log_dir = log_dir or os.path.join("runs", run)
        self.purge_step, self.max_queue, self.flush_secs = purge_step, max_queue, flush_secs
        self.filename_suffix = filename_suffix
        self.default_bins = [*(-edge for edge in reversed(_EDGES)), 0, *_EDGES]
        self.all_writers: dict[str, FileWriter] = {}
        self._projector_entries: dict[tuple[str, int], str] = {}
        self.file_writer = self._writer_in(os.fspath(self.log_dir))
        if purge_step is not None:
            # Older and newer versions of TensorBoard each know a restart by one of these.
            for sign in {"file_version": "brain.Event:2"}, {"session_log": {"status": "START"}}:
                self.file_writer.add_event(_protos.Event(**sign), purge_step)

    def _writer_in(self, folder: str) -> FileWriter:
        if folder not in self.all_writers:
            options = self.max_queue, self.flush_secs, self.filename_suffix
            self.all_writers[folder] = FileWriter(folder, *options)
        return self.all_writers[folder]

    def _get_file_writer(self) -> FileWriter:
        return self.file_writer

    def _add(self, message: Any, global_step: Any = None, walltime: Time = None) -> None:
        self._get_file_writer().add_summary(message, global_step, walltime)

    def get_logdir(self) -> FileName:
        """The folder of the event files."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: Time = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """A point of the curve `tag`."""
        message = summary.scalar(tag, scalar_value, None, new_style, double_precision)
        self._add(message, global_step, walltime)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Any = None,
        walltime: Time = None,
    ) -> None:
        """Points of several curves in one chart. Each is a run, with a folder of its own."""
        walltime = time.time() if walltime is None else walltime
        for tag, value in tag_scalar_dict.items():
            message = summary.scalar(main_tag, value)
            folder = os.path.join(self.log_dir, f"{main_tag.replace('/', '_')}_{tag}")
            self._writer_in(folder).add_summary(message, global_step, walltime)

    def add_tensor(
        self, tag: str, tensor: Any, global_step: Any = None, walltime: Time = None
    ) -> None:
        """All of a tensor's values."""
        self._add(summary.tensor_proto(tag, tensor), global_step, walltime)

    def add_text(
        self, tag: str, text_string: str, global_step: Any = None, walltime: Time = None
    ) -> None:
        """Markdown."""
        self._add(summary.text(tag, text_string), global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Any = None,
        bins: Any = "tensorflow",
        walltime: Time = None,
        max_bins: int | None = None,
    ) -> None:
        """`bins` is "tensorflow", for bins that widen away from zero, or as numpy.histogram's."""
        if isinstance(bins, str) and bins == "tensorflow":
            bins = self.default_bins
        self._add(summary.histogram(tag, values, bins, max_bins), global_step, walltime)

    def add_histogram_raw(
        self,
        tag: str,
        min: Any,
        max: Any,
        num: Any,
        sum: Any,
        sum_squares: Any,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: Any = None,
        walltime: Time = None,
    ) -> None:
        """A histogram that is counted already. Each bucket's limit is its upper edge."""
        parts = min, max, num, sum, sum_squares, bucket_limits, bucket_counts
        self._add(summary.histogram_raw(tag, *parts), global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: Time = None,
        dataformats: str = "CHW",
    ) -> None:
        """An image of bytes, or of values from 0 to 1. `dataformats` names its axes."""
        self._add(summary.image(tag, img_tensor, 1, dataformats), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: Time = None,
        dataformats: str = "NCHW",
    ) -> None:
        """A batch of images, as a grid that is eight wide."""
        self._add(summary.image(tag, img_tensor, 1, dataformats), global_step, walltime)

    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: Any,
        box_tensor: Any,
        global_step: Any = None,
        walltime: Time = None,
        rescale: float = 1,
        dataformats: str = "CHW",
        labels: Sequence[str] | str | None = None,
    ) -> None:
        """An image with boxes on it, each given as left, top, right and bottom."""
        names = [labels] if isinstance(labels, str) else labels
        message = summary.image_boxes(tag, img_tensor, box_tensor, rescale, dataformats, names)
        self._add(message, global_step, walltime)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: Any = None,
        close: bool = True,
        walltime: Time = None,
    ) -> None:
        """A figure of Matplotlib's, or a list of them."""
        figures = figure if isinstance(figure, list) else [figure]
        pixels = [_media.drawn(each, close) for each in figures]
        self.add_image(tag, pixels, global_step, walltime, "NHWC")

    def add_video(
        self,
        tag: str,
        vid_tensor: Any,
        global_step: Any = None,
        fps: float = 4,
        walltime: Time = None,
    ) -> None:
        """A batch of clips [N, T, C, H, W]."""
        self._add(summary.video(tag, vid_tensor, fps), global_step, walltime)

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: Any = None,
        sample_rate: int = 44100,
        walltime: Time = None,
    ) -> None:
        """One channel, whose samples are clipped to [-1, 1]."""
        self._add(summary.audio(tag, snd_tensor, sample_rate), global_step, walltime)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: Time = None,
    ) -> None:
        """The precision-recall curve of probabilities against labels of 0 and 1."""
        message = summary.pr_curve(tag, labels, predictions, num_thresholds, weights)
        self._add(message, global_step, walltime)

    def add_pr_curve_raw(
        self,
        tag: str,
        true_positive_counts: Any,
        false_positive_counts: Any,
        true_negative_counts: Any,
        false_negative_counts: Any,
        precision: Any,
        recall: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: Time = None,
    ) -> None:
        """A precision-recall curve from its six series, each with a value for every threshold."""
        positives = true_positive_counts, false_positive_counts
        negatives = true_negative_counts, false_negative_counts
        series = *positives, *negatives, precision, recall
        self._add(summary.pr_curve_raw(tag, *series, num_thresholds), global_step, walltime)

    def add_mesh(
        self,
        tag: str,
        vertices: Any,
        colors: Any = None,
        faces: Any = None,
        config_dict: Mapping[str, Any] | None = None,
        global_step: Any = None,
        walltime: Time = None,
    ) -> None:
        """Point clouds or meshes. Each part that is given is [batch, count, 3]."""
        self._add(summary.mesh(tag, vertices, colors, faces, config_dict), global_step, walltime)

    def add_custom_scalars(self, layout: Mapping[str, Mapping[str, Any]]) -> None:
        """Charts by category and title: ["Multiline", tags] or ["Margin", three tags]."""
        self._add(summary.custom_scalars(layout))

    def add_custom_scalars_multilinechart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """One chart of several curves."""
        self.add_custom_scalars({category: {title: ["Multiline", tags]}})

    def add_custom_scalars_marginchart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """One chart of a curve, and of its lower and upper margins."""
        self.add_custom_scalars({category: {title: ["Margin", tags]}})

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Mapping[str, Sequence[Any]] | None = None,
        run_name: str | None = None,
        global_step: Any = None,
    ) -> None:
        """A row of the table of experiments, in the subfolder `run_name`: by default the time."""
        messages = summary.hparams(hparam_dict, metric_dict, hparam_domain_discrete)
        metrics = [summary.scalar(name, value) for name, value in metric_dict.items()]
        run = FileWriter(os.path.join(self.log_dir, run_name or str(time.time())))
        for message in *messages, *metrics:
            run.add_summary(message, global_step)
        run.close()

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: Any = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        """The rows of `mat` as points for the projector, each with a label and an NCHW image."""
        folder, step = os.fspath(self.log_dir), int(global_step or 0)
        entries = self._projector_entries
        entries[tag, step] = _embeddings.write(
            folder, tag, step, mat, metadata, metadata_header, label_img
        )
        write_file(
            os.path.join(folder, "projector_config.pbtxt"), "".join(entries.values()).encode()
        )

    def add_graph(
        self,
        model: Any,
        input_to_model: Any = None,
        verbose: bool = False,
        use_strict_trace: bool = True,
    ) -> None:
        """The operators that the model runs on an example, in evaluation mode, by module."""
        from tallow.utils.tensorboard._graph import graph_of

        definition = graph_of(model, input_to_model, verbose).SerializeToString()
        self._get_file_writer().add_event(_protos.Event(graph_def=definition))

    def flush(self) -> None:
        """Returns once all events are in their files."""
        for writer in self.all_writers.values():
            writer.flush()

    def close(self) -> None:
        """Flushes, and closes the files. A later event starts a new one."""
        for writer in self.all_writers.values():
            writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
