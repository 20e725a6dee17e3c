package weights

import "nightmail/internal/compute"

// stage is room on a card for pinned panels that are sent while the drives read a layer's experts. Otherwise
// the link and the drives would take turns.
type stage struct {
	device compute.Stager
	room   compute.Memory
	// panels holds, for each layer with experts, the host's panels between those experts and the next routing.
	panels [][]compute.Weights
}

func (s *Set) prepareStage() error {
	device, ok := s.device.(compute.Stager)
	if !ok || s.plan.Stage == 0 {
		return nil
	}
	room, err := s.device.Alloc(int(s.plan.Stage / 4))
	if err != nil {
		return err
	}
	s.owned = append(s.owned, room)
	s.stage = stage{device: device, room: room}

	layers, tensors := s.catalog.language.Stack[s.catalog.language.DenseLayers:], s.Text.loaded
	for i := range layers {
		var panels []compute.Weights
		// The last layer's run on through the head into the next pass.
		for id := layers[i].MoE.Up.ID; id != layers[(i+1)%len(layers)].MoE.Router.ID; id = (id + 1) % len(tensors) {
			for _, p := range tensors[id].panels {
				if p.resident && p.weights.Kept == nil {
					panels = append(panels, p.weights)
				}
			}
		}
		s.stage.panels = append(s.stage.panels, panels)
	}
	return nil
}

// send starts on what follows a layer's experts.
func (s *stage) send(expertLayer int) {
	if s.device != nil {
		s.device.Stage(s.room, s.panels[expertLayer])
	}
}
