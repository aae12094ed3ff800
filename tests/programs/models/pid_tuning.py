"""A controller and a plant, both objects with state."""

import numpy as np


class Controller:
    def __init__(self, kp, ki, kd):
        self.kp, self.ki, self.kd = kp, ki, kd
        self.integral = 0.0
        self.previous = 0.0

    def command(self, error, dt):
        self.integral += error * dt
        slope = (error - self.previous) / dt
        self.previous = error
        return np.clip(self.kp * error + self.ki * self.integral + self.kd * slope, -5, 5)


class Cart:
    def __init__(self, mass, drag):
        self.mass, self.drag = mass, drag
        self.position = 0.0
        self.velocity = 0.0

    def push(self, force, dt):
        self.velocity += dt * (force - self.drag * self.velocity) / self.mass
        self.position += dt * self.velocity


def tracking_cost(gains, targets, dt):
    controller, cart = Controller(*gains), Cart(2.0, 0.3)
    cost = 0.0
    for target in targets:
        error = target - cart.position
        force = controller.command(error, dt)
        cart.push(force, dt)
        cost += error**2 + 0.01 * force**2
    return cost * dt


CALL = (tracking_cost, (np.array([3.0, 0.5, 0.8]), np.ones(20), 0.1))
