/* A spatial kernel's weights, records and shifts. */
#ifndef ORK_BACKEND_RK3576_SPATIAL_FILTERS_H
#define ORK_BACKEND_RK3576_SPATIAL_FILTERS_H

#include "backend/rk3576/spatial/stages.h"

/* Both give the work its constants, whose records end with the shifts. Its sizes must be known. */

/* It also completes the stages. Fails if a filter that has a scale of its own cannot be kept within a count.
 */
bool rk3576_pack_filters(struct pool *pool, const struct spatial_request *request,
                         struct rk3576_stages *stages, struct spatial_work *work);
/* Of element-wise work or an upsampling. */
void rk3576_pack_diagonals(struct pool *pool, const struct rk3576_stages *stages, struct spatial_work *work);

#endif
