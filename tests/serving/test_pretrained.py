import pytest


@pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
def test_the_pretrained_model_is_served_with_its_history(serve, whole, train_quickly):
    run = train_quickly(whole, model="pretrained", epochs=0)
    client = serve(run.path)
    client.play(whole, every=288)
    client.agrees(run.predict(whole, status=True), ["timestamp", "sensor", "forecast"])
    assert not run.predict(whole[-12:]).equals(run.predict(whole))
