"""Programs that predict something at every place in an image."""

import math

import torch
import torch.nn.functional as F
from torch import nn, optim

from everyday.support import gradients, rand, randint, randn, seeded


def super_resolution():
    layers = [nn.utils.weight_norm(nn.Conv2d(1, 4, (5, 5), (1, 1), (2, 2))), nn.PReLU(4)]
    model = seeded(nn.Sequential(*layers, nn.Conv2d(4, 4, 3, 1, 1), nn.PixelShuffle(2)))
    sharp = rand(2, 1, 12, 12)
    small = F.interpolate(sharp, scale_factor=0.5, mode="bicubic", antialias=True)
    made = model(small) + F.interpolate(small, size=(12, 12), mode="bicubic")
    bell = torch.Tensor([math.exp(-((x - 1) ** 2) / 4.5) for x in range(3)]).unsqueeze(1)
    window = bell.mm(bell.t()).float()[None, None].expand(1, 1, 3, 3).type_as(made)
    loss = torch.sqrt((made - sharp) ** 2 + 1e-6).mean() - F.conv2d(made * sharp, window).mean()
    loss.backward()
    yield 10 * torch.log10(1 / F.mse_loss(made, sharp)), gradients(model)
    yield sharp[0].mul(255).add_(0.5).clamp_(0, 255).permute(1, 2, 0).to("cpu", torch.uint8)


def u_net():
    down, bottom = nn.Conv2d(3, 4, 3, padding=1), nn.Conv2d(4, 4, 3, padding=2, dilation=2)
    up, head = nn.ConvTranspose2d(4, 2, kernel_size=2, stride=2), nn.Conv2d(6, 3, 1)
    model = seeded(nn.ModuleList([down, bottom, up, head])).to(memory_format=torch.channels_last)
    optimizer = optim.RMSprop(model.parameters(), 1e-3, momentum=0.9, eps=1e-3, foreach=True)
    scheduler = optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", patience=0)
    scaler = torch.cuda.amp.GradScaler(enabled=False)
    for _ in range(2):
        images = randn(2, 3, 7, 9).to(dtype=torch.float32, memory_format=torch.channels_last)
        masks = randint(3, 2, 7, 9)
        with torch.autocast("cpu", enabled=False):
            skip = down(images).relu()
            x = up(bottom(F.max_pool2d(skip, 2)))
            dy, dx = (torch.tensor([skip.size(d) - x.size(d)]) for d in (2, 3))
            x = F.pad(x, [dx // 2, dx - dx // 2, dy // 2, dy - dy // 2])
            logits = head(torch.cat([skip, x], dim=1))
            truth = F.one_hot(masks, 3).permute(0, 3, 1, 2).float().flatten(0, 1)
            chances = F.softmax(logits, dim=1).flatten(0, 1)
            shared = 2 * (chances * truth).sum(dim=(-1, -2))
            total = chances.sum(dim=(-1, -2)) + truth.sum(dim=(-1, -2))
            dice = ((shared + 1e-6) / (torch.where(total == 0, shared, total) + 1e-6)).mean()
            masks[:, 0] = 255
            each = F.cross_entropy(logits, masks, rand(3), ignore_index=255, reduction="none")
            loss = 1 - dice + each.view(-1).topk(40)[0].mean() + each[each > 0.5].mean()
        optimizer.zero_grad(set_to_none=True)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        scheduler.step(dice)
        known = (masks >= 0) & (masks < 3)
        pairs = 3 * masks[known].to(torch.int64) + logits.argmax(1)[known]
        yield loss, torch.bincount(pairs, minlength=9).reshape(3, 3), torch.unique(masks)
        yield torch.histc(logits.argmax(1).float(), bins=3, min=0, max=2)
    yield model.state_dict()


def yolo_targets():
    raw = randn(2, 21, 4, 4).requires_grad_()
    p = raw.view(2, 3, 7, 4, 4).permute(0, 1, 3, 4, 2).contiguous()
    anchors = torch.tensor([[1.0, 1.5], [2, 1], [9, 9]])
    labels = torch.cat([randint(2, 5, 2), rand(5, 2), rand(5, 2) / 2 + 0.1], 1)
    for targets in (labels, labels[:0]):
        count = targets.shape[0]
        which = torch.arange(3).float().view(3, 1).repeat(1, count)
        gain = torch.ones(7)
        gain[2:6] = torch.tensor(p.shape)[[3, 2, 3, 2]]
        t = torch.cat((targets.repeat(3, 1, 1), which[..., None]), 2) * gain
        ratio = t[..., 4:6] / anchors[:, None]
        t = t[torch.max(ratio, 1 / ratio).max(2)[0] < 4]
        j, k = ((t[:, 2:4] % 1 < 0.5) & (t[:, 2:4] > 1)).T
        near = torch.stack((torch.ones_like(j), j, k))
        shifts = torch.tensor([[0, 0], [1, 0], [0, 1]]).float() * 0.5
        offsets = (torch.zeros_like(t[:, 2:4])[None] + shifts[:, None])[near]
        which_class, centre, size, a = t.repeat((3, 1, 1))[near].chunk(4, 1)
        a, (b, c) = a.long().view(-1), which_class.long().T
        cell = (centre - offsets).long()
        gi, gj = cell.T
        picked = p[b, a, gj.clamp_(0, p.shape[2] - 1), gi.clamp_(0, p.shape[3] - 1)]
        xy, wh, _, classes = picked.split((2, 2, 1, 2), 1)
        wh = (wh.sigmoid() * 2) ** 2 * anchors[a]
        shared = torch.min(wh, size).clamp(0).prod(1)
        iou = shared / (wh.prod(1) + size.prod(1) - shared)
        bend = torch.atan(wh[:, 0] / wh[:, 1]).pow(2) * (4 / math.pi**2)
        found, hot = torch.zeros(p.shape[:4]), torch.full_like(classes, 0.05)
        order = iou.argsort()
        found[b[order], a[order], gj[order], gi[order]] = iou.detach()[order]
        hot[range(len(b)), c] = 0.95
        loss = torch.zeros(1)
        loss += nn.BCEWithLogitsLoss(pos_weight=torch.tensor([1.5]))(p[..., 4], found)
        loss += (1 - iou + bend).sum() + (xy - centre + cell).abs().sum()
        loss += F.binary_cross_entropy_with_logits(classes, hot, reduction="sum")
        yield loss, found, cell, torch.autograd.grad(loss, raw, retain_graph=True)

    y = p.detach().sigmoid()
    grid = torch.stack(torch.meshgrid([torch.arange(4)] * 2, indexing="ij")[::-1], 2)
    y[..., 0:2] = y[..., 0:2] * 2.0 - 0.5 + grid
    x = y.view(2, -1, 7)[0]
    x = x[x[..., 4] > 0.5]
    x[:, 5:] *= x[:, 4:5]
    i, j = (x[:, 5:] > 0.3).nonzero(as_tuple=False).T
    x = torch.cat((x[i, :4], x[i, j + 5, None], j[:, None].float()), 1)
    x[:, [0, 2]] -= 0.5
    yield x[x[:, 4].argsort(descending=True)], (x[:, 5:6] == torch.tensor([1])).any(1)


def ssd_matching():
    overlaps, scores = rand(3, 12), randn(2, 12, 4).requires_grad_()
    _, best_prior = overlaps.max(1, keepdim=True)
    overlap, best_truth = overlaps.max(0, keepdim=True)
    best_truth.squeeze_(0), overlap.squeeze_(0), best_prior.squeeze_(1)
    overlap.index_fill_(0, best_prior, 2)
    for j in range(best_prior.size(0)):
        best_truth[best_prior[j]] = j
    classes = torch.LongTensor(2, 12)
    classes[0] = classes[1] = torch.tensor([0.0, 1, 2])[best_truth] + 1
    classes[:, overlap < 0.95] = 0
    positive, flat = classes > 0, scores.view(-1, 4)
    losses = (flat.logsumexp(1, keepdim=True) - flat.gather(1, classes.view(-1, 1))).view(2, -1)
    losses[positive] = 0
    rank = losses.sort(1, descending=True)[1].sort(1)[1]
    negative = rank < torch.clamp(positive.long().sum(1, keepdim=True), max=11).expand_as(rank)
    chosen = scores[(positive + negative).unsqueeze(2).expand_as(scores).gt(0)].view(-1, 4)
    F.cross_entropy(chosen, classes[positive | negative]).backward()
    left, order = overlap.new(), overlap.sort(0)[1]
    while order.numel() > 9:
        order = order[:-1]
        torch.index_select(overlap, 0, order, out=left.resize_(0))
        yield torch.clamp(left, min=overlap[order[4]])
    yield scores.grad


def spatial_transformer():
    theta = (torch.eye(2, 3) + randn(2, 2, 3) / 5).requires_grad_()
    x = randn(2, 2, 5, 5).requires_grad_()
    warped = F.grid_sample(x, F.affine_grid(theta, x.size()), padding_mode="border")
    patches = F.unfold(torch.roll(warped, (1, -1), (2, 3)).rot90(1, [2, 3]), 3, padding=1)
    F.fold(F.normalize(patches, dim=1), (5, 5), 3, padding=1).var().backward()
    yield warped, theta.grad, x.grad


PROGRAMS = [super_resolution, u_net, yolo_targets, ssd_matching, spatial_transformer]
