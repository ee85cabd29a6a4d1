"""Optimizers: each appends the ops that update parameters from their gradients."""

from oarlock.fluid.optimizer._averages import ExponentialMovingAverage, ModelAverage
from oarlock.fluid.optimizer._base import Optimizer
from oarlock.fluid.optimizer._rules import SGDOptimizer, MomentumOptimizer, AdamOptimizer, AdagradOptimizer, DecayedAdagradOptimizer, AdadeltaOptimizer, RMSPropOptimizer, FtrlOptimizer, LarsMomentumOptimizer, AdamaxOptimizer, LambOptimizer, DpsgdOptimizer
from oarlock.fluid.optimizer._wrappers import GradientMergeOptimizer, LookaheadOptimizer

__all__ = ['Adadelta', 'AdadeltaOptimizer', 'Adagrad', 'AdagradOptimizer', 'Adam', 'AdamOptimizer', 'Adamax', 'AdamaxOptimizer', 'DecayedAdagrad', 'DecayedAdagradOptimizer', 'Dpsgd', 'DpsgdOptimizer', 'ExponentialMovingAverage', 'Ftrl', 'FtrlOptimizer', 'GradientMergeOptimizer', 'Lamb', 'LambOptimizer', 'LarsMomentum', 'LarsMomentumOptimizer', 'LookaheadOptimizer', 'ModelAverage', 'Momentum', 'MomentumOptimizer', 'Optimizer', 'RMSProp', 'RMSPropOptimizer', 'SGD', 'SGDOptimizer']

SGD = SGDOptimizer
Momentum = MomentumOptimizer
Adam = AdamOptimizer
Adagrad = AdagradOptimizer
DecayedAdagrad = DecayedAdagradOptimizer
Adadelta = AdadeltaOptimizer
RMSProp = RMSPropOptimizer
Ftrl = FtrlOptimizer
LarsMomentum = LarsMomentumOptimizer
Adamax = AdamaxOptimizer
Lamb = LambOptimizer
Dpsgd = DpsgdOptimizer
