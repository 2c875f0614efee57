// Time: runs one step's motion, pauses it, and says when to go on.

const STEP_MS = 2600;
const READING_MS = 900;
const MOST_STEPS_AT_FULL_LENGTH = 12;

class Player {
  constructor(clockElement, onStepEnd) {
    this.clockElement = clockElement;
    this.onStepEnd = onStepEnd;
    this.animations = [];
    this.playing = false;
  }

  /** `animate(duration)` starts a step's motion. A reader who asks for reduced motion gets the steps without it. */
  run(steps, animate) {
    this.cancel();
    const pace = Math.max(0.2, Math.min(1, MOST_STEPS_AT_FULL_LENGTH / steps));
    const still = matchMedia("(prefers-reduced-motion: reduce)").matches;
    const motion = still ? [] : animate(STEP_MS * pace);
    // A step with tool rounds runs over.
    const length = Math.max(STEP_MS * pace, ...motion.map(({ effect }) => effect.getComputedTiming().endTime));
    const clock = this.clockElement.animate(null, length + READING_MS * pace);
    clock.onfinish = () => {
      this.animations = [];
      if (this.playing) this.onStepEnd();
    };
    this.animations = [clock, ...motion];
  }

  pause() {
    this.playing = false;
    for (const animation of this.animations) if (animation.playState === "running") animation.pause();
  }

  /** Go on from where it was paused. False when there is no step to finish. */
  resume() {
    this.playing = true;
    for (const animation of this.animations) if (animation.playState === "paused") animation.play();
    return this.animations.length > 0;
  }

  cancel() {
    for (const animation of this.animations) animation.cancel();
    this.animations = [];
  }
}
