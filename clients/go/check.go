package hushtally

import (
	"context"

	"hushtally.example/hushtally/internal/debug"
	"hushtally.example/hushtally/internal/delivery"
)

// startCheck asks the server about the manifest, once, under HUSHTALLY_DEBUG. It runs beside the
// delivery, so that it can neither delay nor fail it.
func (t *Telemetry) startCheck() {
	if t.debug == nil {
		return
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.checked != nil || t.isClosed {
		return
	}
	if mayUse, err := t.device.MayUseRoute(); err != nil {
		t.sayTrouble(err)
	} else if !mayUse {
		t.debug.Say(debug.OtherRoute)
	} else {
		t.checked = make(chan struct{})
		go func() {
			defer close(t.checked)
			t.harmlessly(func() error { return delivery.Check(t.device, t.address) })
		}()
	}
}

func (t *Telemetry) awaitCheck(ctx context.Context) {
	t.mutex.Lock()
	checked := t.checked
	t.mutex.Unlock()
	if checked != nil {
		select {
		case <-checked:
		case <-ctx.Done():
		}
	}
}
