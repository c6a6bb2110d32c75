FROM python:3.11-slim AS build
WORKDIR /src
COPY requirements.lock requirements-dev.lock ./
RUN python -m venv /opt/turngate \
 && /opt/turngate/bin/pip install --no-cache-dir --require-hashes --no-deps -r requirements.lock
# The build backend is pinned too, and stays out of the image.
RUN pip install --no-cache-dir --require-hashes --no-deps -r requirements-dev.lock
COPY pyproject.toml README.md LICENSE ./
COPY gateway gateway
COPY translators translators
RUN pip wheel --no-deps --no-build-isolation --wheel-dir dist . \
 && /opt/turngate/bin/pip install --no-deps dist/*.whl

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home --home-dir /data turngate
COPY --from=build /opt/turngate /opt/turngate
ENV PATH=/opt/turngate/bin:$PATH
USER 10001
WORKDIR /data
EXPOSE 4000
ENTRYPOINT ["turngate"]
CMD ["serve", "--host", "0.0.0.0"]
