"""Programs that make images."""

import copy
import functools
import itertools
import math

import torch
import torch.nn.functional as F
from torch import autograd, nn, optim

from everyday.support import gradients, rand, randint, randn, seeded


def adam(params):
    """A large eps keeps the rounding of a gradient that is truly zero from becoming a step."""
    return optim.Adam(params, lr=2e-3, betas=(0.5, 0.999), eps=1e-3)


def dcgan():
    def initialise(m):
        if m.__class__.__name__.find("BatchNorm") != -1:
            nn.init.constant_(m.weight.data, 0.9)
            m.bias.data.fill_(0.1)

    up = [nn.ConvTranspose2d(5, 4, 4, 1, 0, bias=False), nn.BatchNorm2d(4), nn.ReLU(True)]
    maker = seeded(nn.Sequential(*up, nn.ConvTranspose2d(4, 1, 4, 2, 1), nn.Tanh()))
    down = [nn.utils.spectral_norm(nn.Conv2d(1, 4, 4, 2, 1)), nn.LeakyReLU(0.2, inplace=True)]
    judge = seeded(nn.Sequential(*down, nn.Conv2d(4, 1, 4), nn.Sigmoid()))
    maker.apply(initialise)
    making, judging, criterion = adam(maker.parameters()), adam(judge.parameters()), nn.BCELoss()
    for _ in range(2):
        judge.zero_grad()
        label = torch.full((3,), 1, dtype=torch.float)
        criterion(judge(randn(3, 1, 8, 8)).view(-1, 1).squeeze(1), label).backward()
        fake = maker(randn(3, 5, 1, 1))
        criterion(judge(fake.detach()).view(-1), label.fill_(0)).backward()
        judging.step()
        maker.zero_grad()
        loss = criterion(judge(fake).view(-1), label.fill_(1))
        loss.backward()
        making.step()
        yield loss.item()
    yield maker.state_dict(), judge.state_dict(), str(maker), str(judge)


def wgan_gp():
    layers = [nn.Conv2d(2, 4, 3, 2, 1), nn.InstanceNorm2d(4, affine=True), nn.LeakyReLU(0.2, True)]
    layers += [nn.Conv2d(4, 4, 3, padding=1), nn.LayerNorm([4, 4, 4]), nn.PReLU(), nn.AvgPool2d(2)]
    critic = seeded(nn.Sequential(*layers, nn.Flatten(), nn.Linear(16, 1)))
    real, fake, one = randn(3, 2, 8, 8), randn(3, 2, 8, 8), torch.tensor(1, dtype=torch.float)
    alpha = rand(3, 1).expand(3, real.nelement() // 3).contiguous().view(3, 2, 8, 8)
    between = autograd.Variable(alpha * real + (1 - alpha) * fake, requires_grad=True)
    scores = critic(between)
    (slopes,) = autograd.grad(
        outputs=scores,
        inputs=between,
        grad_outputs=torch.ones(scores.size()),
        create_graph=True,
        retain_graph=True,
        only_inputs=True,
    )
    penalty = ((slopes.view(3, -1).norm(2, dim=1) - 1) ** 2).mean() * 10
    critic(real).mean().backward(one * -1)
    penalty.backward()
    yield penalty, gradients(critic)
    optim.RMSprop(critic.parameters(), lr=5e-3, eps=0.1).step()
    yield [p.data.clamp_(-0.3, 0.3) for p in critic.parameters()]


def cycle_gan():
    norm = functools.partial(nn.InstanceNorm2d, affine=False, track_running_stats=True)

    def translator():
        down = [nn.ReflectionPad2d(1), nn.Conv2d(3, 4, 3, 2), norm(4), nn.ReLU(True)]
        up = nn.ConvTranspose2d(4, 3, 3, stride=2, padding=1, output_padding=1)
        return seeded(nn.Sequential(*down, up, nn.Tanh()))

    there, back, judge = translator(), translator(), seeded(nn.Conv2d(6, 1, 4, 2, 1))
    optimizer = adam(itertools.chain(there.parameters(), back.parameters()))
    schedule = optim.lr_scheduler.LambdaLR(optimizer, lr_lambda=lambda epoch: 1 - epoch / 4)
    for param in judge.parameters():
        param.requires_grad = False
    for _ in range(2):
        real = randn(2, 3, 8, 8)
        fake = there(real)
        verdict = judge(torch.cat((real, F.leaky_relu(fake, 0.2)), 1))
        loss = nn.MSELoss()(verdict, torch.tensor(1.0).expand_as(verdict))
        loss = loss + nn.L1Loss()(back(fake), real) * 10
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        yield float(loss), torch.cat([torch.unsqueeze(image, 0) for image in fake.data], 0)
    yield there.state_dict(), there.eval()(real), optimizer.param_groups[0]["lr"]


def neural_style():
    def gram(y):
        features = y.view(*y.shape[:2], -1)
        return features.bmm(features.transpose(1, 2)) / y[0].numel()

    layers = [nn.Conv2d(3, 4, 3, padding=1, padding_mode="reflect"), nn.Tanh(), nn.AvgPool2d(2)]
    features = seeded(nn.Sequential(*layers)).requires_grad_(False)
    style = gram(features(rand(1, 3, 8, 8).repeat(2, 1, 1, 1)))
    image = rand(2, 3, 4, 4).mul(255)
    mean = image.new_tensor([0.485, 0.456, 0.406]).view(-1, 1, 1)
    image = F.interpolate(image.div_(255.0) - mean, mode="nearest", scale_factor=2)
    optimizer = optim.LBFGS([image.requires_grad_()], max_iter=3)

    def closure():
        with torch.no_grad():
            image.clamp_(-1, 1)
        optimizer.zero_grad()
        loss = 100 * F.mse_loss(gram(features[:3](image)), style)
        loss += (image[:, :, :, :-1] - image[:, :, :, 1:]).pow(2).mean()
        loss.backward()
        return loss

    yield optimizer.step(closure), image


def vae():
    encode = seeded(nn.Sequential(nn.Conv2d(1, 2, 3, 2, 1), nn.ELU(), nn.Flatten()))
    moments, codes = seeded(nn.Linear(32, 6)), seeded(nn.Embedding(5, 3))
    layers = [nn.Linear(3, 32), nn.Unflatten(1, (2, 4, 4)), nn.Upsample(scale_factor=2)]
    decode = seeded(nn.Sequential(*layers, nn.Conv2d(2, 1, 3, padding="same")))
    x = rand(4, 1, 8, 8)
    mu, logvar = moments(encode(x)).chunk(2, dim=1)
    z = randn(4, 3).mul(logvar.mul(0.5).exp_()).add_(mu)
    nearest = torch.argmin(torch.cdist(z, codes.weight), dim=1)
    snapped = F.one_hot(nearest, 5).type(z.dtype) @ codes.weight
    made = torch.sigmoid(decode(z + (snapped - z).detach()))
    loss = F.binary_cross_entropy(made.view(-1, 64), x.view(-1, 64), reduction="sum")
    loss += -0.5 * torch.sum(1 + logvar - mu.pow(2) - logvar.exp())
    (loss + F.mse_loss(snapped, z.detach())).backward()
    yield loss, [gradients(part) for part in (encode, moments, codes, decode)]


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.enter, self.leave = nn.Conv2d(1, 4, 3, padding=1), nn.Conv2d(8, 1, 1)
        self.time = nn.Sequential(nn.Linear(8, 8), nn.GELU())
        self.norm, self.qkv = nn.GroupNorm(2, 4), nn.Conv2d(4, 12, 1, bias=False)
        self.register_buffer("rates", torch.exp(torch.arange(4) * -(math.log(1e4) / 3)), False)

    def forward(self, x, t):
        angles = t[:, None] * self.rates[None, :]
        time = self.time(torch.cat((angles.sin(), angles.cos()), dim=-1))
        scale, shift = time[(...,) + (None,) * 2].chunk(2, dim=1)
        h = F.silu(self.norm(self.enter(x)) * (scale + 1) + shift)
        q, k, v = self.qkv(h).reshape(len(x), 3, 2, 2, -1).unbind(1)
        affinity = torch.einsum("b h d i, b h d j -> b h i j", q * 2**-0.5, k)
        affinity = affinity - affinity.amax(dim=-1, keepdim=True).detach()
        seen = torch.einsum("bhij,bhdj->bhdi", affinity.softmax(dim=-1), v)
        seen = seen + F.scaled_dot_product_attention(q.mT, k.mT, v.mT).mT
        return self.leave(torch.cat([h, seen.reshape_as(h)], dim=1))


def diffusion():
    model = seeded(Denoiser())
    average = copy.deepcopy(model).eval().requires_grad_(False)
    blend = optim.swa_utils.get_ema_multi_avg_fn(0.9)
    built_in = optim.swa_utils.AveragedModel(model, multi_avg_fn=blend)
    betas = torch.linspace(1e-4, 0.2, 10, dtype=torch.float64).clip(0, 0.999)
    kept = torch.cumprod(1.0 - betas, axis=0).to(torch.float32)
    optimizer = optim.AdamW(model.parameters(), 1e-2, eps=1e-3)
    for _ in range(2):
        x, noise, t = randn(3, 1, 4, 4), randn(3, 1, 4, 4), randint(10, 3)
        share = kept.gather(-1, t).reshape(3, *((1,) * 3))
        loss = F.smooth_l1_loss(model(share.sqrt() * x + (1 - share).sqrt() * noise, t), noise)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
        built_in.update_parameters(model)
        for old, new in zip(average.parameters(), model.parameters(), strict=True):
            old.data.lerp_(new.data, 0.1)
    with torch.inference_mode():
        for step in reversed(range(3)):
            x = x - betas[step] * average(x, torch.full((3,), step, dtype=torch.long))
            limit = torch.quantile(x.flatten(1).abs(), 0.9, dim=-1).clamp_(min=1.0)
            x = x.clamp(-limit.view(-1, 1, 1, 1), limit.view(-1, 1, 1, 1))
    yield x, F.pad(kept[:-1], (1, 0), value=1.0), average.state_dict(), built_in.state_dict()


PROGRAMS = [dcgan, wgan_gp, cycle_gan, neural_style, vae, diffusion]
