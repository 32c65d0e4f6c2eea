import cv2
import torch
import torchvision
from tqdm import trange

model = torchvision.models.resnet18().cuda()
for _ in trange(10):
    model(torch.from_numpy(cv2.imread("cat.png")).permute(2, 0, 1)[None].float().cuda())
