"""A PixelCNN++ whose residual blocks learn how much of their branch to add, channel by channel.

    tf_gen train examples/scaled_pixelcnn.py --preset demo
    tf_gen sample runs/scaled_pixelcnn --family examples/scaled_pixelcnn.py

With the default --first_scale 1 it starts as the stock network, so `--init_from` a PixelCNN++ changes no output.
"""

from tf_gen import extend

PIXELCNN = extend.family("pixelcnn")


class Config(PIXELCNN.config):
    first_scale: float = extend.option(1.0, at_least=0, fixed=False, help="where each block's scale starts")


class Network(PIXELCNN.network):
    def block(self, layers, x, reach, side):
        branch = extend.gated_resnet(layers, x, reach, side) - x
        return x + layers.weight("scale", [x.shape[-1]], self.config.first_scale) * branch


FAMILY = PIXELCNN.derive("scaled_pixelcnn", network=Network, config=Config)
