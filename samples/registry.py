"""Every sample, by the name that `python -m samples` takes."""

from samples import caltrans, den_haag, i94, largest, metr_la, muenster, paris, pems04, pems_bay
from samples.corpus import CORPUS
from samples.published import beijing_subway, hzmetro, m_dense, yinchuan
from samples.source import Sample

SAMPLES: dict[str, Sample] = {
    "metr-la": metr_la.SAMPLE,
    "den-haag": den_haag.SAMPLE,
    "muenster": muenster.SAMPLE,
    "i94": i94.SAMPLE,
    "hzmetro": hzmetro.SAMPLE,
    "yinchuan": yinchuan.SAMPLE,
    "m-dense": m_dense.SAMPLE,
    "beijing-subway": beijing_subway.SAMPLE,
    "pems-bay": pems_bay.SAMPLE,
    "pems04": pems04.SAMPLE,
    "caltrans": caltrans.SAMPLE,
    "paris": paris.SAMPLE,
    "largest": largest.SAMPLE,
    **CORPUS,
}
