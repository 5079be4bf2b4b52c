/* How large a value's elements are. */
#ifndef ORK_IR_GRAPH_RANGE_H
#define ORK_IR_GRAPH_RANGE_H

/* Either figure is infinity where nothing is known. */
struct range {
    double bound;   /* Proved or promised: no element is larger in magnitude. */
    double typical; /* An estimate of their root mean square. It only ever chooses between right forms. */
};

#endif
