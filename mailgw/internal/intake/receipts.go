package intake

import (
	"nightmail/jobs"
	"nightmail/mailgw/internal/reply"
)

// sendReceipts plans the queue once for all new jobs.
func (in *Intake) sendReceipts(tx *jobs.Tx, items []*item) error {
	receipts := map[int64]reply.Receipt{}
	for _, it := range items {
		if it.job != 0 {
			// Mails that made one job together get one receipt.
			earlier, has := receipts[it.job]
			receipts[it.job] = reply.Receipt{Question: it.note, Joined: it.joined && (!has || earlier.Joined), Withheld: it.withheld}
		}
	}
	if !in.Receipts || len(receipts) == 0 {
		return nil
	}
	status, err := tx.Status("", 0)
	if err != nil {
		return err
	}
	for _, job := range status.Jobs {
		if receipt, ok := receipts[job.ID]; ok {
			mail, err := in.Writer.Receipt(receipt, job)
			if err != nil {
				return err
			}
			if err := tx.Send(mail); err != nil {
				return err
			}
		}
	}
	return nil
}
