package decode

// Policy overrides a Trial, for measurements and tests.
type Policy uint8

// The policies.
const (
	Measured Policy = iota
	Always
	Never
)

const (
	// trialSamples is how often each way is tried before it is judged.
	trialSamples = 3
	// trialMemory is about how many passes a way's cost is averaged over.
	trialMemory = 12
	// retryEvery is how often the losing way is tried again, since text and drives change.
	retryEvery = 24
)

// Trial turns an optimisation off while it measures a loss. Optimisations never change a result, so timing may
// decide.
type Trial struct {
	Policy Policy

	on, off      average
	batch, asked int
}

// average is a recent pass.
type average struct {
	samples         int
	seconds, tokens float64
}

// Use says whether to use the optimisation in a pass of the given number of sequences.
func (t *Trial) Use(batch int) bool {
	if t.Policy != Measured {
		return t.Policy == Always
	}
	if t.batch != 0 && batch != t.batch {
		*t = Trial{}
	}
	t.batch = batch
	t.asked++
	if min(t.on.samples, t.off.samples) < trialSamples {
		return t.on.samples < t.off.samples
	}
	gains := t.on.seconds/t.on.tokens < t.off.seconds/t.off.tokens
	return gains != (t.asked%retryEvery == 0)
}

// Record notes what a pass took and gave.
func (t *Trial) Record(used bool, seconds float64, tokens int) {
	a := &t.off
	if used {
		a = &t.on
	}
	if a.samples >= trialSamples {
		// One stalled pass must not decide the matter for hours.
		seconds = min(seconds, 4*a.seconds)
	}
	a.samples++
	share := 1 / float64(min(a.samples, trialMemory))
	a.seconds += share * (seconds - a.seconds)
	a.tokens += share * (float64(tokens) - a.tokens)
}
