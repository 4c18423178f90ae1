"""Programs that train and inspect classifiers."""

import copy
import io
from collections import OrderedDict

import numpy as np
import torch
import torch.backends.cudnn as cudnn
import torch.nn.functional as F
from torch import nn, optim
from torch.autograd import Variable
from torch.utils.data import DataLoader, Subset, TensorDataset

from everyday.support import gradients, rand, randint, randn, seeded


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False)
        self.bn = nn.BatchNorm2d(outputs)
        self.relu = nn.ReLU(inplace=True)
        self.spare = (outputs - inputs) // 2

    def forward(self, x):
        out = self.bn(self.conv(x))
        out += F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.spare, self.spare), "constant", 0)
        return self.relu(out)


def classifier():
    layers = OrderedDict(stem=nn.Conv2d(3, 4, 3, padding=1), block=Block(4, 8))
    layers.update(pool=nn.AdaptiveAvgPool2d((1, 1)), flat=nn.Flatten(), fc=nn.Linear(8, 6))
    return seeded(nn.Sequential(layers))


def accuracy(output, target, topk):
    _, predicted = output.topk(max(topk), 1, True, True)
    hits = predicted.t().eq(target.view(1, -1).expand_as(predicted.t()))
    scale = 100.0 / target.size(0)
    return [hits[:k].reshape(-1).float().sum(0, keepdim=True).mul_(scale) for k in topk]


def imagenet():
    def build():
        model = nn.DataParallel(classifier()).to(torch.device("cpu"))
        sgd = optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=1e-4)
        return model, sgd, optim.lr_scheduler.StepLR(sgd, step_size=1, gamma=0.5)

    cudnn.benchmark = True
    data = Subset(TensorDataset(randn(12, 3, 8, 8), randint(6, 12)), range(10))
    parts, best = build(), 0
    for epoch in range(2):
        model, optimizer, scheduler = parts
        total = count = 0
        for images, target in DataLoader(data, batch_size=4):
            output = model(images.to("cpu", non_blocking=True))
            loss = nn.CrossEntropyLoss(label_smoothing=0.1)(output, target)
            top1, top5 = accuracy(output, target, (1, 5))
            total += top1[0] * images.size(0)
            count += images.size(0)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield f"Loss {loss:.2e} Acc@1 {top1[0]:6.2f} ({total / count:6.2f})", top5
        scheduler.step()
        best = max(total / count, best)
        file = io.BytesIO()
        torch.save({"epoch": epoch, "best": best, "parts": [p.state_dict() for p in parts]}, file)
        checkpoint = torch.load(io.BytesIO(file.getvalue()), map_location=lambda s, where: s)
        parts = build()
        for part, state in zip(parts, checkpoint["parts"], strict=True):
            part.load_state_dict(state)
        yield checkpoint["best"], parts[0].state_dict(), parts[2].get_last_lr()
    yield repr(parts[0]), repr(parts[1])


def mixup_and_cutmix():
    model, x, y = classifier(), randn(4, 3, 8, 8), randint(6, 4)
    order, share = torch.LongTensor(np.random.permutation(4)), np.random.beta(1, 1)
    mixed = share * x + (1 - share) * x[order, :]
    left, right = np.clip(np.int64(4) + np.array([-2, 9]), 0, 8)
    mixed[:, :, left:right, left:right] = mixed[order, :, left:right, left:right]
    hot = torch.full((4, 6), 0.02).scatter_(1, y.long().view(-1, 1), 0.9)
    soft = hot * np.float32(share) + hot.flip(0).mul_(1 - share)
    logits = model(mixed)
    loss = torch.sum(-soft * F.log_softmax(logits, dim=-1), dim=-1).mean()
    loss += share * F.cross_entropy(logits, y) + F.cross_entropy(logits, soft)
    loss += F.kl_div(F.log_softmax(logits / 4, 1), F.softmax(soft / 4, 1), reduction="batchmean")
    loss.backward()
    yield mixed, loss, nn.utils.clip_grad_norm_(model.parameters(), 0.5), gradients(model)
    yield share * logits.data.max(1)[1].eq(y.data).cpu().sum().float()


def grad_cam_and_attacks():
    model, seen = classifier().eval(), {}
    handles = [
        model.block.register_forward_hook(lambda m, i, o: seen.update(maps=o.detach())),
        model.block.register_full_backward_hook(lambda m, i, o: seen.update(slopes=o[0])),
        model.block.relu.register_backward_hook(lambda m, i, o: (torch.clamp(i[0], min=0.0),)),
    ]
    image = randn(1, 3, 8, 8).requires_grad_(True)
    scores = model(image)
    hot = torch.FloatTensor(1, scores.size()[-1]).zero_()
    hot[0][np.argmax(scores.data.numpy())] = 1
    scores.backward(gradient=hot, retain_graph=True)
    cam = F.relu((seen["slopes"].mean(dim=[2, 3], keepdim=True) * seen["maps"]).sum(1, True))
    cam = F.interpolate(cam, image.shape[2:], mode="bilinear", align_corners=False)
    yield (cam - cam.min()).div(cam.max() + 1e-7).data, image.grad
    for handle in handles:
        handle.remove()
    delta = torch.zeros_like(image, requires_grad=True)
    for _ in range(2):
        F.cross_entropy(model(image + delta), torch.tensor([1])).backward()
        delta.data = (delta + 0.01 * delta.grad.detach().sign()).clamp(-0.015, 0.015)
        delta.grad.zero_()
    yield delta


def text_cnn():
    embed = seeded(nn.Embedding(20, 6, padding_idx=1))
    convs = seeded(nn.ModuleList([nn.Conv2d(1, 3, (k, 6)) for k in (2, 3)]))
    head = seeded(nn.Linear(6, 2))
    model = nn.ModuleDict({"embed": embed, "convs": convs, "head": head})
    optimizer = optim.Adadelta(filter(lambda p: p.requires_grad, model.parameters()), rho=0.95)
    for _ in range(2):
        words, labels = randint(20, 7, 4), randint(2, 4) + 1
        words.t_(), labels.sub_(1)
        x = [F.relu(conv(embed(words).unsqueeze(1))).squeeze(3) for conv in convs]
        logits = head(torch.cat([F.max_pool1d(i, i.size(2)).squeeze(2) for i in x], 1))
        model.zero_grad()
        F.cross_entropy(logits, labels, size_average=False).backward()
        optimizer.step()
        head.weight.data.renorm_(2, 0, 0.5)
        yield 100.0 * (torch.max(logits, 1)[1].view(labels.size()).data == labels.data).sum() / 4
    yield model.state_dict()


def variable_era():
    model = classifier().type(torch.FloatTensor)
    x = Variable(rand(4, 3, 8, 8).type("torch.FloatTensor"), requires_grad=False)
    y = Variable(torch.LongTensor([0, 1, 2, 3]), volatile=True)
    kept = copy.deepcopy(model.state_dict())
    output = F.log_softmax(model(x))
    F.nll_loss(output, y, reduce=False).mean().backward()
    for p in model.parameters():
        average = p.data.new().resize_as_(p.data).zero_()
        average.mul_(0.9).addcmul_(0.1, p.grad.data, p.grad.data)
        p.data.addcdiv_(-0.01, p.grad.data, average.sqrt().add_(1e-2))
        p.data.add_(-0.01, p.grad.data)
    yield model.state_dict(), kept
    predicted = output.data.max(1, keepdim=True)[1]
    yield "%d of %d" % (predicted.eq(y.data.view_as(predicted)).long().cpu().sum(), len(y))  # noqa: UP031
    confusion = torch.zeros(6, 6).long()
    for truth, guess in zip(y.view(-1), predicted.view(-1), strict=True):
        confusion[truth.long(), guess.long()] += 1
    yield confusion.diag() / confusion.sum(1), str(confusion), x.type(), isinstance(x, Variable)
    yield F.upsample(x, scale_factor=2), F.sigmoid(x), x.new(2, 3).fill_(1), x.new([1, 2])
    label = torch.FloatTensor(2)
    yield label.resize_(5).fill_(1), torch.Tensor(np.arange(3)), torch.ByteTensor([1, 0]).any()


PROGRAMS = [imagenet, mixup_and_cutmix, grad_cam_and_attacks, text_cnn, variable_era]
