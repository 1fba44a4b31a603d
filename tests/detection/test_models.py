"""torchvision's models train on the loader's batches, and COCO's tools score them."""

import lightning
import pytest
import torch
from accelerate import Accelerator
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.models.segmentation.fcn import FCN, FCNHead
from torchvision.ops import MultiScaleRoIAlign, box_convert
from torchvision.transforms import v2

import recio
from tests.support import shared

pytestmark = pytest.mark.slow
FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]


def backbone():
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Conv2d(3, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, 16, 3, 1, 1))
    layers.out_channels = 16
    return layers


def assert_learns(model, loader, loss_of):
    optimizer, losses = torch.optim.Adam(model.parameters(), 1e-2), []
    for _ in range(4):
        for images, targets in loader:
            optimizer.zero_grad()
            losses.append(loss_of(images, targets))
            losses[-1].backward()
            optimizer.step()
    assert sum(losses[-3:]) < 0.8 * sum(losses[:3])


def detection_loader(path):
    steps = [v2.RandomZoomOut(side_range=(1, 2)), v2.RandomIoUCrop(), v2.SanitizeBoundingBoxes()]
    return recio.ImageLoader(path, 4, transform=v2.Compose([*steps, *FLOATS]), labels="boxes")


def test_a_detection_model_trains(drawn):
    model = FasterRCNN(
        backbone(),
        num_classes=4,
        min_size=48,
        max_size=64,
        rpn_anchor_generator=AnchorGenerator(((16,),), ((1.0,),)),
        rpn_post_nms_top_n_train=16,
        box_roi_pool=MultiScaleRoIAlign(["0"], 2, 1),
    )
    assert_learns(model, detection_loader(drawn), lambda *batch: sum(model(*batch).values()))


def test_a_segmentation_model_trains(drawn):
    class Features(nn.Sequential):
        def forward(self, images):
            return {"out": super().forward(images)}

    steps = [v2.RandomResize(40, 100), v2.RandomCrop(48, pad_if_needed=True, fill=255)]
    loader = recio.ImageLoader(drawn, 4, transform=v2.Compose([*steps, *FLOATS]), labels="mask")
    model, loss = FCN(Features(backbone()), FCNHead(16, 4)), nn.CrossEntropyLoss(ignore_index=255)
    assert_learns(model, loader, lambda images, masks: loss(model(images)["out"], masks))


def test_trainers_take_the_batches(drawn, request):
    seen = []

    def look(batch):
        boxes = batch.boxes_to_source([target["boxes"] for target in batch.labels])
        seen.append((len(batch.images), len(boxes), batch.indices[0]))

    class Module(lightning.LightningModule):
        def validation_step(self, batch):
            look(batch)

    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    trainer = lightning.Trainer(accelerator="cpu", precision="64-true", **quiet)
    trainer.validate(Module(), detection_loader(drawn), verbose=False)
    fabric, accelerator = lightning.Fabric(accelerator="cpu"), Accelerator(cpu=True)
    # Accelerate's state is global, and later loaders would take it for theirs.
    request.addfinalizer(accelerator.gradient_state._reset_state)
    request.addfinalizer(lambda: accelerator.state._reset_state(reset_partial_state=True))
    for batch in fabric.setup_dataloaders(detection_loader(drawn).for_fabric()):
        look(batch)
    for batch in accelerator.prepare(detection_loader(drawn).for_accelerate(accelerator)):
        look(batch)
    assert seen == [(4, 4, 0), (4, 4, 4), (4, 4, 8)] * 3


@pytest.mark.parametrize("is_mapped_back", [True, False])
def test_ground_truth_scores_one(tmp_path, is_mapped_back):
    listed = shared("containers/coco/test_coco.json")
    recio.tools.pack(listed, tmp_path / "a.rec", progress=False)
    steps = [v2.RandomZoomOut(), v2.RandomHorizontalFlip(), recio.transforms.Letterbox(320)]
    loader = recio.ImageLoader(tmp_path / "a.rec", 3, transform=v2.Compose(steps), labels="boxes")
    results = []
    for batch in loader:
        boxes = [target["boxes"] for target in batch.labels]
        boxes = batch.boxes_to_source(boxes) if is_mapped_back else boxes
        for target, found in zip(batch.labels, boxes, strict=True):
            found = box_convert(torch.as_tensor(found), "xyxy", "xywh").tolist()
            for box, label in zip(found, target["labels"].tolist(), strict=True):
                ids = {"image_id": target["image_id"]}
                ids["category_id"] = loader.dataset.category_ids[label]
                results.append({**ids, "bbox": box, "score": 1})
    truth = COCO(listed)
    scores = COCOeval(truth, truth.loadRes(results), "bbox")
    scores.evaluate()
    scores.accumulate()
    scores.summarize()
    assert scores.stats[0] == pytest.approx(1) if is_mapped_back else scores.stats[0] < 0.1
