package postoffice

import "time"

// botKeeps is how long the bot's own account holds mail that it has read or sent. The queue has its own copy,
// and nobody can log in to tidy this one.
const botKeeps = 7 * 24 * time.Hour

func (o *Office) sweep() {
	if err := o.Store.DropRead(o.bot, o.now().Add(-botKeeps)); err != nil {
		o.fault(err)
	}
}

func (o *Office) sweepHourly() {
	for {
		select {
		case <-time.After(time.Hour):
			o.sweep()
		case <-o.running.Done():
			return
		}
	}
}
